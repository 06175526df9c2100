// A chat's messages: which of them the page holds, which the reader has seen, and going to one.

import { refresh } from "./live.js";
import { isFollowing } from "./reader.js";

const list = document.getElementById("history");
const scroller = list?.parentElement;
const newMessages = document.getElementById("new-messages");
const seen = new Set();
let hasReachedTheEnd = false;
let newest;

const isLatest = () => "latest" in list.dataset;
const messages = () => [...list.querySelectorAll(".t-said")];

export function enableChat() {
  if (!list) return;
  const asked = new URLSearchParams(location.search);
  if (asked.has("after")) scroller.scrollTop = -scroller.scrollHeight;
  reveal(asked.get("at"));
  noteChanges();
  document.addEventListener("console:updated", noteChanges);
  document.addEventListener("console:fetching", ({ detail }) => choosePage(detail));
  scroller.addEventListener("scroll", () => {
    if (scroller.scrollTop > -2) newMessages.hidden = true;
  });
  newMessages.addEventListener("click", showLatest);
  list.addEventListener("click", (event) => {
    if (reveal(event.target.closest("[data-shows]")?.dataset.shows)) event.preventDefault();
  });
}

// Gives the ids of the unread messages that have been in view.
export function seenMessages() {
  return [...seen];
}

export function showLatest() {
  if (!isLatest()) return location.assign(location.pathname);
  scroller.scrollTop = 0;
  newMessages.hidden = true;
  refresh();
}

// While the reader is scrolled back, the page keeps its first message, so that new ones push none away.
function choosePage(url) {
  if (!hasReachedTheEnd) return;
  url.search = (isLatest() && isFollowing(scroller)) || !list.dataset.first ? "" : `since=${list.dataset.first}`;
}

const sight = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) if (isIntersecting) seen.add(target.id);
});

function noteChanges() {
  hasReachedTheEnd ||= isLatest();
  for (const message of list.querySelectorAll("[data-unread]")) sight.observe(message);
  const last = messages().at(-1);
  // The reader's place is restored after this event, and only then is it clear whether the message is out of view.
  if (newest && last !== newest) queueMicrotask(() => (newMessages.hidden = scroller.scrollTop > -2));
  newest = last;
}

// Says whether the message is on this page.
function reveal(id) {
  const message = messages().find((each) => each.id === id);
  if (!message) return false;
  for (const each of messages()) each.toggleAttribute("data-current", each === message);
  message.scrollIntoView({ block: message.offsetHeight > scroller.clientHeight ? "start" : "center" });
  message.focus({ preventScroll: true });
  return true;
}
