// Why a session needs a person, as `Link.report` takes it. A detail never quotes a command or an error's message.

export function blockedBy(dialog, tool) {
  return { attention: "blocked", detail: tool ? `${dialog}: ${tool}` : dialog };
}

export function failedWith(httpStatus, kind = "error") {
  return { attention: "failed", detail: httpStatus ? `HTTP ${httpStatus}` : kind };
}
