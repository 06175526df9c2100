/** A timer that neither keeps the harness running nor, by throwing, ends it. */
export function later(ms, action) {
  const timer = setTimeout(() => Promise.resolve().then(action).catch(() => {}), ms);
  timer.unref();
  return timer;
}

/** Waits for the promise, but no longer than `ms`. */
export async function within(ms, promise) {
  let timer;
  try {
    return await Promise.race([promise, new Promise((resolve) => (timer = setTimeout(resolve, ms)))]);
  } finally {
    clearTimeout(timer);
  }
}
