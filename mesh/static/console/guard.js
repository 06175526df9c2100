// The hub does a form's work once for each token (mesh/admin/guard.py), so a form that is used again needs a new one.

export function renewToken(form) {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  form.elements.submission.value = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function guardForms() {
  addEventListener("pageshow", ({ persisted }) => {
    if (persisted) for (const token of document.querySelectorAll("[name=submission]")) renewToken(token.form);
  });
  // The second half of a double click can land on the next page, where Resume stands in the place of Pause.
  document.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("form[method=post] button:not([type=button])")) event.preventDefault();
  });
}
