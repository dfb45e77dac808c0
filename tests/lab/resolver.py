"""The lab's DNS server: it records every query, and a test can change its zone at any time."""
import collections

import dns.flags
import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

from .servers import TcpServer, UdpServer

Query = collections.namedtuple("Query", "name type")
Entry = collections.namedtuple("Entry", "addresses cname ttl fault records", defaults=[{}])
LONGEST_CHAIN = 20


class Resolver:
    """A name that is not in the zone is NXDOMAIN. `*.NAME` stands for every name below NAME.

    Set `tamper` to a function that is given each reply over UDP, and returns what to send or None.
    One that is made `like` another shares its zone.
    """

    def __init__(self, namespace, address, like=None):
        self.address = address
        self.queries = []
        self.tamper = None
        self._zone = like._zone if like else {}
        self.servers = [
            UdpServer(namespace, [address], 53, self._answer_datagram),
            TcpServer(namespace, [address], 53, self._answer_stream),
        ]

    def set(self, name, *addresses, cname=None, ttl=60, fault=None, **records):
        """Replaces what `name` has. `fault` is "NXDOMAIN", "SERVFAIL" or "silence".

        Other records are lists in a zone file's form, as in `MX=["10 mail.example.com."]`.
        """
        self._zone[name] = Entry(addresses, cname, ttl, fault, records)

    @property
    def names(self):
        """Every name that was asked for."""
        return {query.name for query in self.queries}

    def _find(self, name):
        labels = name.split(".")
        keys = [name] + [".".join(["*"] + labels[i:]) for i in range(1, len(labels))]
        return next(
            (self._zone[key] for key in keys if key in self._zone), Entry((), None, 0, "NXDOMAIN")
        )

    def _answer(self, wire):
        query = dns.message.from_wire(wire)
        owner = query.question[0].name.to_text()
        kind = dns.rdatatype.to_text(query.question[0].rdtype)
        self.queries.append(Query(owner.lower()[:-1], kind))
        reply = dns.message.make_response(query, recursion_available=True)
        for _ in range(LONGEST_CHAIN):
            entry = self._find(owner.lower()[:-1])
            if not entry.cname:
                break
            target = entry.cname + "."
            reply.answer.append(dns.rrset.from_text(owner, entry.ttl, "IN", "CNAME", target))
            owner = target
        if entry.fault == "silence":
            return None
        reply.set_rcode(dns.rcode.from_text(entry.fault or "NOERROR"))
        addresses = [a for a in entry.addresses if kind == ("AAAA" if ":" in a else "A")]
        if found := entry.records.get(kind, addresses):
            reply.answer.append(dns.rrset.from_text_list(owner, entry.ttl, "IN", kind, found))
        return reply

    def _answer_datagram(self, wire):
        if not (reply := self._answer(wire)):
            return None
        if tamper := self.tamper:
            return tamper(reply)
        if len(reply.to_wire(max_size=65535, want_shuffle=False)) > 512:
            reply.answer.clear()
            reply.flags |= dns.flags.TC
        return reply.to_wire(want_shuffle=False)

    def _answer_stream(self, sock):
        with sock.makefile("rb") as stream:
            while length := stream.read(2):
                if reply := self._answer(stream.read(int.from_bytes(length, "big"))):
                    wire = reply.to_wire(max_size=65535, want_shuffle=False)
                    sock.sendall(len(wire).to_bytes(2, "big") + wire)
