"""The commands that connect harnesses and look after this machine. They start without Django."""
