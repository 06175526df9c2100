// A session as an agent of the mesh: its link to the daemon, and the courier that serves it.

import { homedir } from "node:os";
import { resolve } from "node:path";

import { Courier } from "./courier.js";
import { Link } from "./link.js";

/** The folder that `transit install` recorded, unless the harness was started with another. */
export function dataFolder(settings) {
  const chosen = process.env.TRANSIT_DATA_DIR?.trim();
  return chosen ? resolve(chosen.replace(/^~(?=\/|$)/, homedir())) : settings.folder;
}

export class Adapter {
  /** `session` is what a Courier needs, and has notify(text, level) for the user's eyes. */
  constructor(settings, registration, session) {
    let lastNotice;
    const notify = (text, level) => {
      if (text !== lastNotice) session.notify((lastNotice = text), level);
    };
    this.courier = new Courier(session, (id) => this.link.acknowledge(id));
    const features = session.injectQuietly ? ["quiet"] : [];
    this.link = new Link(dataFolder(settings), { ...registration, features }, {
      registered: ({ address, warning }) =>
        notify(`Transit: this is ${address}. ${warning ?? ""}`.trim(), warning ? "warning" : "info"),
      refused: ({ error }) => notify(`Transit: ${error}`, "warning"),
      deliver: (delivery) => this.courier.add(delivery),
      disconnected: () => this.courier.reset(),
    });
  }

  /** Makes way for a session that keeps this address, and gives the id that it `replaces`. */
  async handOver() {
    await this.courier.finish();
    await this.link.close();
    this.courier.reset();
    return this.link.knownAs;
  }

  async end() {
    await this.courier.finish();
    await this.link.unregister();
    this.courier.reset();
  }
}
