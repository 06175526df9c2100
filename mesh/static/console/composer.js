import { renewToken } from "./guard.js";
import { refresh } from "./live.js";

export function enableComposer() {
  const form = document.getElementById("composer");
  if (!form) return;
  form.elements.message.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!form.elements.message.readOnly) send(form);
  });
}

async function send(form) {
  const draft = form.elements.message;
  draft.readOnly = true;
  const { problem } = await fetch(form.action, { method: "POST", body: new FormData(form), headers: { Accept: "application/json" } })
    .then((response) => response.json())
    .catch(() => ({ problem: "The hub did not confirm the message; see whether it appears above before you send it again." }));
  draft.readOnly = false;
  Object.assign(form.querySelector("[role=alert]"), { textContent: problem ?? "", hidden: !problem });
  if (problem) return;
  draft.value = "";
  renewToken(form);
  document.querySelector(".t-history").scrollTop = 0;
  refresh();
}
