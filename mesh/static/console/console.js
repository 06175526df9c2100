import { enableAttaching } from "./attach.js";
import { enableChat } from "./chat.js";
import { enableComposer } from "./composer.js";
import { guardForms } from "./guard.js";
import { followChanges } from "./live.js";
import { drawPlots } from "./plots.js";

function localiseTimes() {
  for (const element of document.querySelectorAll("time[data-clock]")) {
    const moment = new Date(element.dateTime);
    const isToday = moment.toDateString() === new Date().toDateString();
    const local = moment.toLocaleString([], {
      ...(isToday ? {} : { month: "short", day: "numeric" }),
      ...(element.dataset.clock === "milliseconds" ? { fractionalSecondDigits: 3 } : {}),
      hour: "2-digit",
      minute: "2-digit",
      second: element.dataset.clock === "minutes" ? undefined : "2-digit",
      hourCycle: "h23",
    });
    if (element.textContent !== local) element.textContent = local; // Setting it anyway would end a selection.
  }
}

function showActiveTabs() {
  for (const tab of document.querySelectorAll(".t-tabs [aria-current]")) {
    const tabs = tab.parentElement;
    const offset = tab.getBoundingClientRect().left - tabs.getBoundingClientRect().left;
    tabs.scrollLeft += offset - (tabs.clientWidth - tab.offsetWidth) / 2;
  }
}

async function copy(button) {
  const text = button.closest(".t-copyable").querySelector("pre");
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    // A page served over plain HTTP has no clipboard.
    getSelection().selectAllChildren(text);
    button.textContent = "Selected";
  }
}

function tickAll({ form, checked }) {
  for (const tick of form.querySelectorAll("tbody input")) tick.checked = checked;
}

document.addEventListener("change", ({ target }) => target.matches("[data-tick-all]") && tickAll(target));
document.addEventListener("click", ({ target }) => target.matches("[data-copy]") && copy(target));
document.addEventListener("console:updated", () => {
  localiseTimes();
  drawPlots();
});

// Reloading the page of a new secret would post its form again, and make another.
const shownOnce = document.querySelector("[data-shown-once]");
if (shownOnce) history.replaceState(null, "", shownOnce.dataset.shownOnce);

guardForms();
followChanges();
localiseTimes();
drawPlots();
enableAttaching();
enableComposer();
// Alpine keeps the page hidden until it has started, and the fonts change every width.
document.fonts.ready.then(() =>
  requestAnimationFrame(() => {
    showActiveTabs();
    enableChat();
  }),
);
