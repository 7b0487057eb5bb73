// The end of the page: what was decided, and the command that applies it.
import { undecidedCauses } from "./causes.js";
import { acceptance } from "./command.js";
import { downloadTicked } from "./csv.js";
import { clearDecisions, decisions, verdictOn } from "./decisions.js";
import { countRecords, groups, run } from "./rows.js";
import { byId, copyButton, counted, link, make, prose } from "./text.js";

const recordsOf = (some) => countRecords(some.flatMap((request) => request.rows));

export function startFinish() {
  byId("download").onclick = downloadTicked;
  byId("forget").onclick = clearDecisions;
  if (run.acceptCommand) byId("apply").append(copyButton(byId("command")));
}

export function showFinish() {
  const ticked = [...decisions.ticked];
  byId("download").textContent = `Download ticked.csv (${counted(recordsOf(ticked), "record")})`;
  byId("download").disabled = !ticked.length;
  byId("forget").disabled = !ticked.length && !decisions.verdicts.size;
  byId("unsaved").hidden = decisions.saved;
  if (!run.acceptCommand) return;
  const found = acceptance();
  byId("command").textContent = found.command;
  byId("apply").hidden = !found.command;
  byId("needs-csv").hidden = !found.needsCsv;
  const items = [...acceptedLines(found), ...remainingLines()];
  byId("outcome").replaceChildren(...items.map((item) => make("li", "", ...item)));
}

function acceptedLines({ accepted, overruled, partlyListed, runWide }) {
  const lines = runWide.map((group) => ["Accepted for the whole run: ", groupLink(group)]);
  if (accepted.length) {
    const words = `${counted(accepted.length, "request")}, in ${counted(recordsOf(accepted), "record")}`;
    lines.push(["To accept: ", link("#show=ticked", words), "."]);
  }
  if (!lines.length) lines.push(["Nothing is accepted yet. Accept a cause, or tick rows."]);
  for (const group of partlyListed) {
    lines.push([
      "Also to accept, the records that the page has no room for in: ",
      groupLink(group),
    ]);
  }
  if (overruled.length) {
    lines.push([
      make("b", "", `This overrules the referee on ${counted(overruled.length, "request")}.`),
    ]);
  }
  const refused = decisions.ticked.size - accepted.length;
  if (refused) {
    const why =
      "Such a request did not change, or has no verdict to expect; it can only be excluded.";
    lines.push([`Ticked, but not accepted: ${counted(refused, "request")}. ${why}`]);
  }
  return lines;
}

function remainingLines() {
  const bugs = [...groups.values()].filter((group) => verdictOn(group) === "bug");
  const lines = bugs.map((group) => ["A bug to mend: ", groupLink(group)]);
  const undecided = undecidedCauses();
  if (undecided.length) {
    const next = link(`#group-${undecided[0].id}`, counted(undecided.length, "cause"));
    lines.push(["Still to decide: ", next, "."]);
  }
  return lines;
}

function groupLink(group) {
  return link(`#group-${group.id}`, ...prose(group.title));
}
