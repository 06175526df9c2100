// What a Pi or OMP session is doing, from its events.

import { blockedBy, failedWith } from "../javascript/attention.js";

// The status opens a provider's message, or follows its name in brackets.
const HTTP_STATUS = /^(?:[\w ]*\()?([45]\d\d)\b/;

export class Activity {
  #report;
  #status;
  #failure;
  #dialogs = new Map();

  /** `report(status, need)` is told of every change. */
  constructor(status, report) {
    this.#status = status;
    this.#report = report;
  }

  turnStarted() {
    this.#status = "busy";
    this.#failure = undefined;
    this.#changed();
  }

  turnEnded({ messages, willContinue }, wasInterrupted) {
    const { stopReason, errorStatus, errorMessage } = messages.findLast(({ role }) => role === "assistant") ?? {};
    const hasFailed = stopReason === "error" && !wasInterrupted && !willContinue;
    this.#status = "idle";
    this.#failure = hasFailed ? failedWith(errorStatus ?? errorMessage?.match(HTTP_STATUS)?.[1]) : undefined;
    this.#changed();
  }

  dialogOpened(id, dialog, tool) {
    this.#dialogs.set(id, blockedBy(dialog, tool));
    this.#changed();
  }

  dialogClosed(id) {
    if (this.#dialogs.delete(id)) this.#changed();
  }

  #changed() {
    const [dialog] = this.#dialogs.values();
    this.#report(this.#status, dialog ?? this.#failure);
  }
}
