"""A loopback TCP proxy whose connections can be cut, stalled or throttled."""

import contextlib
import socket
import threading
import time

_SLICE_BYTES = 512


class Proxy:
    def __init__(self, upstream_port):
        self._upstream = ("127.0.0.1", upstream_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._open, self._flowing, self._is_cut = set(), threading.Event(), False
        self.slowed_bytes = 0
        self.mend()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """What is on its way is lost, and new connections end at once."""
        self._is_cut = True
        for connection in list(self._open):
            _shut(connection)

    def stall(self):
        self._flowing.clear()

    def throttle(self, bits_a_second):
        """Each connection carries no more than this, in each direction."""
        self._bits_a_second = bits_a_second

    def mend(self):
        self._is_cut, self._bits_a_second = False, None
        self._flowing.set()

    def close(self):
        self.cut()
        _shut(self._listener)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, near):
        with contextlib.suppress(OSError), near, socket.create_connection(self._upstream) as far:
            self._open |= {near, far}
            if not self._is_cut:
                answers = threading.Thread(target=self._pass, args=[far, near], daemon=True)
                answers.start()
                self._pass(near, far)
                answers.join()
            self._open -= {near, far}

    def _pass(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                self._flowing.wait()
                while data and (rate := self._bits_a_second):
                    piece, data = data[:_SLICE_BYTES], data[_SLICE_BYTES:]
                    time.sleep(8 * len(piece) / rate)
                    sink.sendall(piece)
                    self.slowed_bytes += len(piece)
                sink.sendall(data)
        self._flowing.wait()
        _shut(sink)
        _shut(source)


def _shut(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
