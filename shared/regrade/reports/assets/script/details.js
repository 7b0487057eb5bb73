// What a row shows when it is opened.
import { addressOf } from "./address.js";
import { difference } from "./diff.js";
import { commandOf, findingName, measured, run, sourceLabel } from "./rows.js";
import { copyButton, link, make, number, prose, visible } from "./text.js";

const SHOWN_IDS = 20;

function block(title, content) {
  return make("div", "", make("b", "name", title), make("pre", "", ...content));
}

export function diffBlocks(row) {
  const sides = difference(...row.diff);
  return make("div", "columns diff", ...sides.map((side, i) => block(run.diffNames[i], side)));
}

export function details(row) {
  const parts = [];
  for (const group of row.groups) {
    parts.push(
      make("p", "", link(`#group-${group.id}`, `Group ${group.id}`), ": ", ...prose(group.title)),
    );
  }
  for (const [type, message] of row.findings) {
    parts.push(make("p", "text", make("b", "", `${findingName(type)}: `), message));
  }
  if (row.measurements) parts.push(make("p", "", measured(row)));
  const fields = Object.entries(row.fields).map(([name, text]) => block(name, visible(text)));
  parts.push(make("div", "columns", ...fields));
  if (row.diff) parts.push(diffBlocks(row));
  const command = commandOf(row);
  if (command) parts.push(repeatBlock(command));
  return [...parts, identity(row)];
}

function repeatBlock(command) {
  const repeat = block("Repeat it", [command]);
  repeat.className = "command";
  const hint = make("p", "quiet", copyButton(repeat.lastChild));
  if (/\$\{?ENDPOINT/.test(command)) {
    const words =
      " First run `export ENDPOINT=URL` with the URL that was tested, and add any header.";
    hint.append(...prose(words));
  }
  repeat.append(hint);
  return repeat;
}

function identity(row) {
  let words = `Ids: ${row.ids.slice(0, SHOWN_IDS).join(", ")}`;
  if (row.ids.length > SHOWN_IDS) words += ` and ${number(row.ids.length - SHOWN_IDS)} more`;
  if (sourceLabel(row.source) !== row.source && row.source) {
    words = `${run.sourceName} ${row.source}. ${words}`;
  }
  return make(
    "p",
    "quiet",
    `${words}. `,
    link(addressOf({ record: row.ids[0] }), "Link to this row"),
  );
}
