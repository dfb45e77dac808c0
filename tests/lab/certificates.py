"""The lab's certificate authority, and good and bad certificates for origins."""
import datetime
import ipaddress
import itertools
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

FAULTS = ("self-signed", "wrong-name", "expired")
PEM = serialization.Encoding.PEM


def _subject(text):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text[:64])])


def _alternative_name(host):
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _certificate(subject, key, issuer, signer, days, hosts=None):
    now = datetime.datetime.utcnow()
    is_ca = hosts is None
    builder = (
        x509.CertificateBuilder(
            _subject(issuer),
            _subject(subject),
            key.public_key(),
            x509.random_serial_number(),
            now - datetime.timedelta(30),
            now + datetime.timedelta(days),
        )
        .add_extension(x509.BasicConstraints(is_ca, None), True)
        .add_extension(x509.KeyUsage(True, *[False] * 4, is_ca, is_ca, False, False), True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False
        )
    )
    if hosts:
        names = x509.SubjectAlternativeName(map(_alternative_name, hosts))
        builder = builder.add_extension(names, False)
    return builder.sign(signer, hashes.SHA256()).public_bytes(PEM)


class Authority:
    NAME = "keyweir lab CA"

    def __init__(self, folder):
        self._folder = folder
        self._serials = itertools.count()
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.file = folder / "lab-ca.pem"
        self.file.write_bytes(_certificate(self.NAME, self._key, self.NAME, self._key, 30))

    def issue(self, *hosts, fault=None):
        """Returns a file with a certificate and its key. `fault` is one of FAULTS."""
        assert fault is None or fault in FAULTS
        key = ec.generate_private_key(ec.SECP256R1())
        hosts = ["someone-else.example"] if fault == "wrong-name" else hosts
        issuer, signer = (hosts[0], key) if fault == "self-signed" else (self.NAME, self._key)
        days = -1 if fault == "expired" else 20
        file = self._folder / f"origin-{next(self._serials)}.pem"
        file.write_bytes(
            _certificate(hosts[0], key, issuer, signer, days, hosts)
            + key.private_bytes(
                PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            )
        )
        return file

    def server_context(self, *hosts, alpn=None, fault=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.issue(*hosts, fault=fault))
        if alpn:
            context.set_alpn_protocols(alpn)
        return context
