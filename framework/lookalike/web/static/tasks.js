// Load pictures in order, a few at a time. A browser opens only six connections to a server,
// and one must always be free for the next search.

/** Resolves to whether the picture came. The signal drops the request. */
export function load(image, url, signal) {
  return new Promise((resolve) => {
    const finish = (loaded) => {
      signal?.removeEventListener("abort", drop);
      image.onload = image.onerror = null;
      resolve(loaded);
    };
    const drop = () => {
      finish(false);
      image.removeAttribute("src");
    };
    if (signal?.aborted) return resolve(false);
    signal?.addEventListener("abort", drop);
    image.onload = () => finish(true);
    image.onerror = () => finish(false);
    image.src = url;
    image.decode().catch(() => {}); // as soon as it comes, and not when a frame is waiting
  });
}

/** Run an async job on each item, so many at once, until the signal aborts. */
export async function inTurn(items, atOnce, signal, job) {
  const waiting = items.values();
  const work = async () => {
    for (let next = waiting.next(); !next.done && !signal.aborted; next = waiting.next()) {
      await job(next.value);
    }
  };
  await Promise.all(Array.from({ length: atOnce }, work));
}

/** Returns a function that aborts the signal it gave last, and gives a new one. */
export function successor() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Resolves once what is in the page now has had a frame to be drawn in. */
export const painted = () =>
  new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve, 16)));
