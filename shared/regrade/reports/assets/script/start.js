// Joins the parts, and keeps them in step with the address and the saved decisions.
import { namesView } from "./address.js";
import { showVerdicts, startCauses } from "./causes.js";
import { loadDecisions, onDecision } from "./decisions.js";
import { showFinish, startFinish } from "./finish.js";
import { goTo, showRecords, showTickAll, startRecords, toRecords } from "./records.js";
import { showTicks } from "./table.js";
import { button, byId, number, prose } from "./text.js";

const PANEL_ROWS = 12;

function foldLongPanel(panel) {
  const lines = [...panel.querySelectorAll("tbody tr, .bar")];
  if (lines.length <= 2 * PANEL_ROWS) return;
  const more = button("", "", () => setFolded(more.ariaExpanded === "true"));
  function setFolded(folded) {
    for (const line of lines.slice(PANEL_ROWS)) line.hidden = folded;
    more.ariaExpanded = String(!folded);
    more.textContent = folded ? `Show all ${number(lines.length)}` : `Show the first ${PANEL_ROWS}`;
  }
  setFolded(true);
  panel.append(more);
}

function followAddress() {
  showRecords();
  if (namesView(location.hash)) toRecords();
  // The list may have changed its length, and moved the place that the address names.
  else byId(location.hash.slice(1))?.scrollIntoView();
}

function followViewLink(event) {
  const address = event.target.closest("a")?.getAttribute("href") ?? "";
  if (!namesView(address) || event.ctrlKey || event.metaKey || event.shiftKey) return;
  // The browser would do nothing for a link to the view that is already shown.
  event.preventDefault();
  goTo(address);
}

for (const node of document.querySelectorAll(".prose"))
  node.replaceChildren(...prose(node.textContent));
for (const panel of document.querySelectorAll(".panel")) foldLongPanel(panel);
startCauses();
startRecords();
startFinish();
for (const listener of [showTicks, showTickAll, showVerdicts, showFinish]) onDecision(listener);
loadDecisions();
followAddress();
addEventListener("click", followViewLink);
addEventListener("hashchange", followAddress);
// Another tab may have decided something, also while this one waited behind Back.
addEventListener("storage", loadDecisions);
addEventListener("pageshow", (event) => event.persisted && loadDecisions());
