// Puts deliveries into a session: each once, in order, and acknowledged only when the session has stored it.

import { later } from "./timers.js";

const POLL_MS = 200;
const BATCH_CHARACTERS = 16_000;
const LOST_MS = 15_000;
const LONGEST_LOST_MS = 300_000;
const ENVELOPE = /^<transit (from="[^\n]*)>\n(?:(?!<transit )[^\n]*\n)*?<\/transit>/gm;

/** The (id, redelivery) keys of the whole envelopes in a text. No body can hold a `<transit` of its own. */
export function keysIn(text) {
  return [...text.matchAll(ENVELOPE)].map(([, attributes]) =>
    keyOf(attributes.match(/ id="(\w+)"/)?.[1], attributes.match(/ redelivery="(\d+)"/)?.[1]),
  );
}

function keyOf(id, redelivery = 0) {
  return `${id}/${redelivery}`;
}

export class Courier {
  #session;
  #acknowledge;
  #waiting = new Map();
  #earlierCopies = new Map();
  #flight = null;
  #lostMs = LOST_MS;
  #round = Promise.resolve();
  #timer = null;

  /**
   * `session` has:
   * - isIdle(): whether a message may start a turn now;
   * - inject(text, midTurn), which guarantees nothing;
   * - injectQuietly(text, midTurn), which also starts no turn, if the harness has a way;
   * - lookUp(keys): a [key, isOnDisk] for each envelope in its conversation. Only for `keys` need it take the
   *   trouble to find out.
   */
  constructor(session, acknowledge) {
    this.#session = session;
    this.#acknowledge = acknowledge;
  }

  add({ id, envelope, redelivery = 0, wake = true }) {
    const key = keysIn(envelope)[0] ?? keyOf(id, redelivery);
    // Only a channel's envelope shows its redelivery. The copies of any other are told apart by counting them.
    const repeat = key === keyOf(id, redelivery) ? 0 : redelivery;
    this.#waiting.set(key, { key, id, envelope, repeat, wake });
    this.#schedule(0);
  }

  /** Forgets what the daemon is going to send again. What is in flight stays so, or it would be injected twice. */
  reset() {
    this.#waiting.clear();
  }

  /** The session is between two steps of a turn, where a message interrupts nothing. */
  betweenSteps() {
    return this.#run(() => this.#advance(true));
  }

  /** Acknowledges what has been stored, and injects nothing more. */
  finish() {
    return this.#run(async () => {
      await this.#settle();
      this.reset();
    });
  }

  #schedule(ms) {
    this.#timer ??= later(ms, () => {
      this.#timer = null;
      return this.#run(() => this.#advance(false));
    });
  }

  #run(step) {
    // Whatever failed is tried again in the next round.
    this.#round = this.#round.then(step).catch(() => {});
    return this.#round.then(() => this.#waiting.size && this.#schedule(POLL_MS));
  }

  async #advance(midTurn) {
    const isOpen = () => midTurn || this.#session.isIdle();
    if (!this.#waiting.size || !(this.#flight || isOpen())) return;
    const held = await this.#settle();
    if (this.#isAwaited(held) || !isOpen()) return;

    const batch = firstBatch([...this.#waiting.values()].filter((delivery) => !this.#isAmong(held, delivery)));
    if (!batch.length) return;
    for (const { key, repeat } of batch) if (repeat) this.#earlierCopies.set(key, copiesOf(key, held));
    this.#flight = { batch, quietSince: Date.now() };
    const text = batch.map(({ envelope }) => envelope).join("\n\n");
    if (batch.some(({ wake }) => wake)) await this.#session.inject(text, midTurn);
    else await this.#session.injectQuietly(text, midTurn);
  }

  async #settle() {
    const keys = [...this.#waiting.values(), ...(this.#flight?.batch ?? [])].map(({ key }) => key);
    const held = keys.length ? await this.#session.lookUp(keys) : [];
    const saved = held.filter(([, isOnDisk]) => isOnDisk);
    for (const delivery of [...this.#waiting.values()]) {
      if (!this.#isAmong(saved, delivery)) continue;
      this.#waiting.delete(delivery.key);
      this.#acknowledge(delivery.id);
    }
    return held;
  }

  // An earlier copy may have gone to another session, and then there are fewer here than `repeat` says.
  #isAmong(envelopes, { key, repeat }) {
    return copiesOf(key, envelopes) > Math.min(repeat, this.#earlierCopies.get(key) ?? repeat);
  }

  // Harnesses drop messages in silence. One that an idle session has not shown for long enough is sent again.
  #isAwaited(held) {
    const flight = this.#flight;
    if (!flight) return false;
    if (flight.batch.every((delivery) => this.#isAmong(held, delivery))) {
      this.#lostMs = LOST_MS;
    } else {
      if (!this.#session.isIdle()) flight.quietSince = Date.now();
      if (Date.now() - flight.quietSince < this.#lostMs) return true;
      this.#lostMs = Math.min(2 * this.#lostMs, LONGEST_LOST_MS);
    }
    this.#flight = null;
    return false;
  }
}

function copiesOf(wanted, envelopes) {
  return envelopes.filter(([key]) => key === wanted).length;
}

// What waits goes as one message, so that a backlog costs a few turns and a correction arrives with what it corrects.
function firstBatch(deliveries) {
  let size = 0;
  return deliveries.filter(({ envelope }, index) => (size += envelope.length) <= BATCH_CHARACTERS || index === 0);
}
