// What a Copilot session is doing, from its events. A subagent's events have an `agentId`.

import { blockedBy, failedWith } from "../javascript/attention.js";

const QUESTION = /^(elicitation|user_input|exit_plan_mode|auto_mode_switch|session_limits_exhausted)\.(\w+)$/;

export class Activity {
  #isBusy;
  #isCompacting = false;
  #failure;
  #calls = new Map(); // the tool of each running call
  #permissionPrompts = 0;
  #questions = new Set();

  get status() {
    return this.#isBusy || this.#isCompacting ? "busy" : "idle";
  }

  get need() {
    if (this.#permissionPrompts) return blockedBy("permission", this.#toolInUse());
    if (this.#questions.size) return blockedBy("question");
    return this.#isBusy ? undefined : this.#failure;
  }

  /** The extension may start in the middle of a turn. An event that has come meanwhile is the later word. */
  joined(isBusy) {
    this.#isBusy ??= isBusy;
  }

  follow(event) {
    this.#followDialogs(event);
    if (!event.agentId) this.#followTurn(event);
  }

  #followTurn({ type, data }) {
    if (type === "user.message" || type === "assistant.turn_start") {
      this.#isBusy = true;
      this.#failure = undefined;
    } else if (type === "assistant.idle" || type === "session.idle") {
      this.#isBusy = false;
      if (data.aborted) this.#failure = undefined;
    } else if (type === "session.error") {
      this.#failure = failedWith(data.statusCode, data.errorType);
    } else if (type === "session.compaction_start" || type === "session.compaction_complete") {
      this.#isCompacting = type === "session.compaction_start";
    }
  }

  #followDialogs({ type, data, agentId }) {
    const [, , stage] = type.match(QUESTION) ?? [];
    if (stage === "requested") this.#questions.add(data.requestId);
    else if (stage === "completed") this.#questions.delete(data.requestId);
    else if (type === "tool.execution_start") this.#calls.set(data.toolCallId, data.toolName);
    else if (type === "tool.execution_complete") this.#endCall(data.toolCallId);
    else if (type === "hook.start" && data.input?.notificationType === "permission_prompt") this.#permissionPrompts += 1;
    // What a hook has approved had no prompt, and names no call.
    else if (type === "permission.completed" && data.toolCallId && this.#permissionPrompts) this.#permissionPrompts -= 1;
    else if (type === "session.idle" && !agentId) this.#closeAll();
  }

  #endCall(id) {
    this.#calls.delete(id);
    if (!this.#calls.size) this.#permissionPrompts = 0;
  }

  // An interrupted turn takes its dialogs along, unanswered.
  #closeAll() {
    this.#calls.clear();
    this.#questions.clear();
    this.#permissionPrompts = 0;
  }

  // Copilot does not say which call a prompt is for, so it is named only if there is no doubt.
  #toolInUse() {
    const tools = new Set(this.#calls.values());
    tools.delete("task");
    return tools.size === 1 ? [...tools][0] : undefined;
  }
}
