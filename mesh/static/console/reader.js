// Knows where on the page the reader is, so that an update leaves them there.

import { ROWS } from "./patch.js";

const LANDMARKS = `${ROWS}, h2, p, dt, pre, summary`;

// Says whether the reader has ticked, typed, selected or tabbed to something in this element.
export function isInUse(element) {
  const selection = getSelection();
  if (!selection.isCollapsed && selection.containsNode(element, true)) return true;
  if (element.contains(document.querySelector(":focus-visible"))) return true;
  return [...element.querySelectorAll("input, textarea")].some(
    (field) => field.checked !== field.defaultChecked || isTypedIn(field),
  );
}

// Gives the rows in view of a list that the reader has scrolled into. New rows may push these off its page.
export function rowsBeingRead() {
  const rows = [...document.querySelectorAll(`#results :is(${ROWS})`)];
  return rows.length && rows[0].getBoundingClientRect().top < 0 ? rows.filter((row) => isInView(row)) : [];
}

// Notes where the reader is, and gives a function that takes them back there after the page has changed.
export function rememberPlace() {
  const scrollers = [document.scrollingElement, ...document.querySelectorAll("[data-scroller]")];
  const places = scrollers.map((scroller) => [scroller, anchorsIn(scroller).map((anchor) => [anchor, topOf(anchor)])]);
  return () => {
    for (const [scroller, anchors] of places) {
      const shifts = anchors.filter(([anchor]) => anchor.isConnected).map(([anchor, top]) => topOf(anchor) - top);
      // The middle one counts, since a row that was sorted elsewhere must not take the reader along.
      const shift = shifts.sort((one, other) => one - other)[shifts.length >> 1];
      if (shift) scroller.scrollTop += shift;
    }
  };
}

// A reader who has not scrolled is watching for what is new, unless they are busy with something in view.
export function isFollowing(scroller) {
  return Math.abs(scroller.scrollTop) < 2 && !landmarksIn(scroller).some(isBeingRead);
}

function anchorsIn(scroller) {
  if (isFollowing(scroller)) return [];
  const landmarks = landmarksIn(scroller);
  const beingRead = landmarks.findLast(isBeingRead);
  return beingRead && Math.abs(scroller.scrollTop) < 2 ? [beingRead] : landmarks.slice(0, 5);
}

function landmarksIn(scroller) {
  const isOwn = (element) => (element.closest("[data-scroller]") ?? document.scrollingElement) === scroller;
  return [...scroller.querySelectorAll(`[data-live] :is(${LANDMARKS})`)].filter((each) => isOwn(each) && isInView(each, scroller));
}

function isBeingRead(element) {
  const isScrolledInto = element.scrollTop > 0 && element.scrollTop + element.clientHeight < element.scrollHeight - 2;
  return isScrolledInto || isInUse(element);
}

function isTypedIn(field) {
  return field.matches(":read-write") && field.value !== field.defaultValue;
}

function isInView(element, scroller = document.scrollingElement) {
  const frame = scroller === document.scrollingElement ? { top: 0, bottom: innerHeight } : scroller.getBoundingClientRect();
  const { top, bottom, height } = element.getBoundingClientRect();
  return height > 0 && bottom > frame.top && top < frame.bottom;
}

function topOf(element) {
  return element.getBoundingClientRect().top;
}
