// Turns values from the log, which may be of any type and hold anything, into text for a person.
"use strict";

const UNSEEN = /[\p{C}\p{Default_Ignorable_Code_Point}\u2800]|(?! )\p{Z}/gu;
const SHORT_ESCAPES = new Map([["\n", "\\n"], ["\r", "\\r"], ["\t", "\\t"]]);
const BYTE_UNITS = ["B", "kB", "MB", "GB", "TB"];
const DOT = " \u00b7 ";
const GROUPED = new Intl.NumberFormat("en-US");
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 1 });

function asText(value) {
  return typeof value === "string" ? value : JSON.stringify(value) ?? "";
}

function asAmount(value) {
  return Number.isFinite(value) && value > 0 ? value : 0;
}

function asList(value) {
  return Array.isArray(value) ? value : [];
}

function visible(text) {
  return text.replace(UNSEEN, (character) =>
    SHORT_ESCAPES.get(character) ?? `\\u{${character.codePointAt(0).toString(16)}}`);
}

function joined(parts, separator = DOT) {
  return parts.filter(Boolean).join(separator);
}

function counted(count, noun) {
  return `${GROUPED.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function bytesText(bytes) {
  let unit = 0;
  for (; bytes >= 999.5 && unit < BYTE_UNITS.length - 1; unit++) bytes /= 1000;
  return `${bytes.toFixed(unit && bytes < 99.95 ? 1 : 0)} ${BYTE_UNITS[unit]}`;
}

function durationText(ms) {
  const units = [[86400000, "d"], [3600000, "h"], [60000, "min"], [1000, "s"]];
  const [size, unit] = units.find(([least]) => ms >= least) ?? [1, "ms"];
  return `${Number((ms / size).toFixed(1))} ${unit}`;
}

// Quoted as for a shell, so that one argument cannot pass for two.
function commandText(argv) {
  const quoted = (word) =>
    /^[\w%+,./:=@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
  return asList(argv).map(asText).map(quoted).join(" ");
}
