// The forms in which the operator writes: the one below a chat, and New message.

import { seenMessages, showLatest } from "./chat.js";
import { renewToken } from "./guard.js";

const UNCONFIRMED = "The hub did not confirm the message; send it again as it is, and it will not go twice.";
let isUnconfirmed = false;

export function enableComposer() {
  const form = document.querySelector("[data-kind-of-message]")?.form;
  if (!form) return;
  form.addEventListener("change", () => offerChoices(form));
  offerChoices(form);
  if (form.id !== "composer") return limitLength(form.elements.message);

  form.elements.message.addEventListener("keydown", (event) => {
    if (event.key === "Escape") answer(form, null);
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (form.elements.message.value || form.elements.attachments) send(form);
  });
  document.addEventListener("click", ({ target }) => {
    if (target.matches("[data-answer]")) answer(form, target);
    if (target.matches("#answering button")) answer(form, null);
  });
}

// Makes the draft an answer to the message of this button, or to none.
function answer(form, button) {
  const message = button?.closest(".t-said");
  const banner = document.getElementById("answering");
  banner.hidden = !button;
  banner.querySelector("b").textContent = `To ${button?.dataset.answer}, about:`;
  banner.querySelector("bdi").textContent = message?.querySelector(".t-body").textContent.slice(0, 200);
  form.elements.reply_to.value = message?.id ?? "";
  form.elements.to.hidden = Boolean(button) || form.elements.to.length === 1;
  offerChoices(form);
  form.elements.message.focus();
}

// A request goes to one agent, and a progress note is for a request to the operator.
function offerChoices(form) {
  const { kind, deadline, to, reply_to: replyTo } = form.elements;
  const answered = document.getElementById(replyTo?.value)?.querySelector("[data-answer]");
  const isOffered = {
    request: form.id !== "composer" || !(answered?.dataset.answer ?? to.value).startsWith("#"),
    progress: Boolean(answered?.hasAttribute("data-awaited")),
  };
  for (const option of kind.options) option.hidden = option.disabled = isOffered[option.value] === false;
  if (kind.selectedOptions[0].disabled) kind.selectedIndex = 0;
  (deadline.closest(".t-field") ?? deadline).hidden = kind.value !== "request";
}

// Far past its limit, the hub would refuse the whole form, and what was typed would be lost.
function limitLength(draft) {
  const most = Number(draft.dataset.mostBytes);
  draft.addEventListener("input", () => {
    const isTooLong = new Blob([draft.value]).size > 4 * most;
    draft.setCustomValidity(isTooLong ? `The limit is ${most.toLocaleString("en")} bytes; shorten it, or attach a file.` : "");
  });
}

async function send(form) {
  const { message: draft, shown } = form.elements;
  // The hub knows a repeat by all of its fields.
  if (!isUnconfirmed) shown.value = seenMessages().join(" ");
  isUnconfirmed = draft.readOnly = true;
  const sent = new FormData(form);
  const answered = await fetch(form.action, { method: "POST", body: sent, headers: { Accept: "application/json" } })
    .then((response) => response.json())
    .catch(() => null);
  if (sent.get("submission") !== form.elements.submission.value) return; // A copy has been answered already.
  draft.readOnly = false;
  isUnconfirmed = !answered;
  const problem = answered ? (answered.problem ?? answered.error?.message) : UNCONFIRMED;
  Object.assign(document.getElementById("problem"), { textContent: problem ?? "", hidden: !problem });
  if (problem) return;
  draft.value = "";
  form.elements.kind.selectedIndex = 0;
  form.querySelector("[data-attach] ul").replaceChildren();
  answer(form, null);
  renewToken(form);
  showLatest();
}
