// A screen changes without a word to the hub, so its page asks again and again while it is visible.

const PAUSE_MS = 2000;
const screen = document.getElementById("screen");
const problem = document.getElementById("screen-problem");

async function look() {
  const response = await fetch(location.href);
  if (response.redirected || response.status === 403) return location.reload();
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  showProblem(fresh.getElementById(problem.id).textContent);
  const text = fresh.getElementById(screen.id).textContent;
  const isBeingCopied = !getSelection().isCollapsed && getSelection().containsNode(screen, true);
  if (text !== screen.textContent && !isBeingCopied) screen.textContent = text;
}

function showProblem(words) {
  if (words !== problem.textContent) problem.textContent = words;
  problem.hidden = !words;
}

async function keepLooking() {
  if (!document.hidden) await look().catch(() => showProblem("The hub does not answer, so this may be out of date."));
  setTimeout(keepLooking, PAUSE_MS);
}

setTimeout(keepLooking, PAUSE_MS);
