// Brings a part of the page up to date by changing only what the hub has changed.
//
// The hub's new markup is compared with its previous markup, and not with the page. So whatever the reader or a
// script has done to the page stays: opened details, typed text, ticks, scrolling and times in the reader's zone.

export const ROWS = "li, tr, tbody[x-data]"; // Unfold gives each row a tbody of its own.

// Leads from each node of the hub's markup to the node that shows it.
const shownAs = new WeakMap();

// Gives the markup of a part of the page as it was loaded, for the first patch.
export function markupOf(shown) {
  const markup = shown.cloneNode(true);
  associate(markup, shown);
  return markup;
}

// `next` serves as `previous` the next time. A node that has gone stays for as long as `mustStay` says so.
export function patch(previous, next, mustStay) {
  const shown = shownAs.get(previous);
  shownAs.set(next, shown);
  if (next instanceof Element) {
    patchAttributes(shown, previous, next);
    patchChildren(shown, previous, next, mustStay);
  } else if (previous.data !== next.data) {
    patchText(shown, next.data);
  }
}

function associate(markup, shown) {
  shownAs.set(markup, shown);
  markup.childNodes.forEach((child, index) => associate(child, shown.childNodes[index]));
}

function patchAttributes(shown, previous, next) {
  for (const { name } of previous.attributes) if (!next.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of next.attributes) if (previous.getAttribute(name) !== value) shown.setAttribute(name, value);
}

// Only the stretch that differs is replaced, so that a selection of the rest stays.
function patchText(shown, text) {
  const old = shown.data;
  const shorter = Math.min(old.length, text.length);
  let start = 0;
  let end = 0;
  while (start < shorter && old[start] === text[start]) start++;
  while (start + end < shorter && old.at(-1 - end) === text.at(-1 - end)) end++;
  shown.replaceData(start, old.length - start - end, text.slice(start, text.length - end));
}

function patchChildren(parent, previous, next, mustStay) {
  const before = [...previous.childNodes];
  const formerOf = match(before, [...next.childNodes]);
  const successorOf = new Map([...formerOf].map(([child, former]) => [former, child]));
  for (const child of next.childNodes) {
    if (formerOf.has(child)) {
      patch(formerOf.get(child), child, mustStay);
    } else {
      associate(child, document.importNode(child, true));
    }
  }

  let following = null;
  for (const former of before.reverse()) {
    if (successorOf.has(former)) {
      if (former instanceof Element) following = successorOf.get(former);
    } else if (former instanceof Element && mustStay(shownAs.get(former))) {
      following = next.insertBefore(former, following);
    } else {
      shownAs.get(former).remove();
    }
  }
  arrange(parent, [...next.childNodes].map((child) => shownAs.get(child)));
}

// Pairs each new child with the one that it was before, taking the likest first.
function match(before, after) {
  const unmatched = new Map(before.map((child) => [identity(child), []]));
  for (const child of before) unmatched.get(identity(child)).push(child);
  const formerOf = new Map();
  for (const isAlike of [(one, other) => one.isEqualNode(other), looksAlike, () => true]) {
    for (const child of after.filter((each) => !formerOf.has(each))) {
      const candidates = unmatched.get(identity(child)) ?? [];
      const index = candidates.findIndex((candidate) => isAlike(candidate, child));
      if (index >= 0) formerOf.set(child, candidates.splice(index, 1)[0]);
    }
  }
  return formerOf;
}

// A row without an id is known by its first link or time, and a control by what it does.
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const mark = !node.id && node.matches(ROWS) ? (node.querySelector("a[href], time") ?? node) : node;
  const names = mark === node ? ["id", "href", "action", "name", "src"] : ["href", "datetime"];
  return `${node.nodeName} ${names.map((name) => mark.getAttribute(name)).find(Boolean)}`;
}

function looksAlike(one, other) {
  const headingOf = (node) => node.querySelector?.("h2, summary")?.firstChild?.textContent;
  return one.className === other.className && headingOf(one) === headingOf(other);
}

// A node that is moved loses its focus and selection, so the others are moved around the one that has them.
function arrange(parent, nodes) {
  const present = nodes.filter((node) => node instanceof Element && node.isConnected);
  const { anchorNode, isCollapsed } = getSelection();
  const pivot = present.findIndex((node) => node.contains(isCollapsed ? document.activeElement : anchorNode));
  const unmoved = [];
  present.forEach((node, index) => {
    const followsTheLast = !unmoved.length || precedes(unmoved.at(-1), node);
    if (followsTheLast && (index >= pivot || precedes(node, present[pivot]))) unmoved.push(node);
  });
  nodes.forEach((node, index) => {
    const previous = nodes[index - 1] ?? null;
    if (unmoved.includes(node) || (node.parentNode && node.previousSibling === previous)) return;
    if (previous) {
      previous.after(node);
    } else {
      parent.prepend(node);
    }
  });
}

function precedes(one, other) {
  return one.compareDocumentPosition(other) & Node.DOCUMENT_POSITION_FOLLOWING;
}
