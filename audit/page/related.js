// Finds the records of a run that explain one of them, whatever the filter hides.

function connectionOf(entry) {
  const { conn } = entry.record;
  return conn ? entry.run.entries.filter((other) => other.record.conn === conn) : [];
}

function latestBefore(entry, matches) {
  return entry.run.entries.findLast((other) => other.place < entry.place && matches(other));
}

function connectionsAfter(lookup) {
  const later = lookup.run.entries.filter((other) =>
    other.place > lookup.place && other.host === lookup.host);
  const end = later.findIndex((other) =>
    other.event === "dns" && other.record.qtype === lookup.record.qtype);
  return later.slice(0, end < 0 ? later.length : end).filter((other) => other.event === "connect");
}

// The record that names the rule. A refusal is never put down to the rule that allowed its dial.
function deciderOf(entry, connection) {
  const dial = connection.findLast((other) => other.event === "connect");
  if (!decisionOf(entry)) return dial;
  return !entry.record.rule && entry.verdict === dial?.verdict ? dial : entry;
}

function relatedTo(entry) {
  const { entries } = entry.run;
  const connection = connectionOf(entry);
  const isLookup = entry.event === "dns";
  const isPolicy = (other) =>
    other.event === "start" || (other.event === "policy" && other.verdict !== "deny");
  // A lookup made while the connection was open did not lead to it.
  const lookup = entry.host && !isLookup &&
    latestBefore(connection[0] ?? entry, (other) =>
      other.event === "dns" && other.host === entry.host);
  const refs = new Set(asList(entry.record.refs));
  return {
    lookup,
    connection,
    decider: deciderOf(entry, connection),
    followers: isLookup && entry.host ? connectionsAfter(entry) : [],
    evidence: entries.filter((other) => refs.has(other.record.seq)),
    refCount: refs.size,
    findings: entries.filter((other) => asList(other.record.refs).includes(entry.record.seq)),
    start: entries[0].event === "start" ? entries[0] : null,
    policy: isPolicy(entry) ? entry : latestBefore(entry, isPolicy),
  };
}
