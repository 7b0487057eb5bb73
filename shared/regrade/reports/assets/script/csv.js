// Saves the ticked records as a file that `regrade accept` and `regrade exclusions` read.
import { CSV_NAME } from "./command.js";
import { decisions } from "./decisions.js";
import { columns, rows, run } from "./rows.js";
import { link } from "./text.js";

const MAX_CSV_CELL = 1000;
// The same guard as csvtext.py: no cell may start a formula, whichever separator is expected.
const FORMULA = /(^\s*|[;\t\r\n]"*)(?=[=+\-@\uff1d\uff0b\uff0d\uff20])/g;

function csvLine(cells) {
  const quoted = cells.map((text) => `"${text.replace(FORMULA, "$1'").replaceAll('"', '""')}"`);
  return `${quoted.join(",")}\r\n`;
}

export function downloadTicked() {
  // With a word before it, a spreadsheet cannot take an id such as 12345e678901 for a number.
  const runCell = `run ${run.id}`;
  const lines = [csvLine(["submission_id", "run_id", "outcome", "group", "source", ...columns])];
  for (const row of rows.filter((each) => decisions.ticked.has(each.request))) {
    const shown = columns.map((name) => (row.fields[name] ?? "").slice(0, MAX_CSV_CELL));
    const shared = [runCell, row.status, row.groups[0]?.id ?? "", row.source, ...shown];
    for (const id of row.ids) lines.push(csvLine([id, ...shared]));
  }
  const file = new Blob(["\ufeff", lines.join("")], { type: "text/csv" });
  Object.assign(link(URL.createObjectURL(file)), { download: CSV_NAME }).click();
}
