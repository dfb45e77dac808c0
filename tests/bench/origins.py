"""What every proxy is put in front of: nginx, which refuses a request without the real key."""
import random

from lab.unpacked import debian_package

KEY = "sk-proj-BenchRealValue0123456789abcdefghijKLMNOP"
CIPHER = "TLS_AES_128_GCM_SHA256"
LOAD_CPU, PROXY_CPU = 0, 1
BULK_MIB = 8
NGINX = """
daemon off; master_process off; user root; pid {folder}/{name}.pid; error_log stderr;
worker_rlimit_nofile 19000; events {{ worker_connections 19000; }}
"""
NGINX_HTTP = """
    client_body_temp_path {folder}/tmp; fastcgi_temp_path {folder}/tmp;
    proxy_temp_path {folder}/tmp; scgi_temp_path {folder}/tmp; uwsgi_temp_path {folder}/tmp;
    keepalive_requests 1000000000; keepalive_timeout 1h;
    ssl_certificate {pem}; ssl_certificate_key {pem}; ssl_protocols TLSv1.3;
    ssl_conf_command Ciphersuites {cipher};
"""
SERVER = """
    server {{
        listen {site.ipv4}:443 ssl {option} backlog=4096; root {folder}; access_log off;
        open_file_cache max=10;
        if ($http_authorization != "Bearer {key}") {{ return 401; }}
    }}
"""


def nginx_argv(config):
    return [debian_package("nginx") / "usr/sbin/nginx", "-e", "stderr", "-c", config]


def pinned(cpu, argv):
    return ["taskset", "--cpu-list", cpu, *argv]


class Origins:
    """`api` speaks HTTP/1.1, and `h2` both versions. `relayed` is passed through unopened.

    `events` is the lab's own origin, so that a test can time what it writes.
    """

    def __init__(self, lab):
        self.api, self.h2, self.relayed = (
            lab.site(f"{n}.example.com") for n in ("api", "h2", "relayed")
        )
        self.events = lab.origin("events.example.com")
        self.opened = [self.api, self.h2, self.events]
        for site in *self.opened, self.relayed:
            lab.dns.set(site.name, site.ipv4, ttl=3600)
        self.pem = lab.ca.issue("*.example.com")
        text = random.Random(1).randbytes(BULK_MIB << 19).hex()
        (lab.folder / "small").write_text(text[:1024])
        (lab.folder / "bulk").write_text(text)
        (lab.folder / "tenfold").write_text(text * 10)
        facts = {
            "folder": lab.folder,
            "pem": self.pem,
            "cipher": CIPHER,
            "key": KEY,
            "name": "origin",
        }
        servers = "".join(
            SERVER.format(site=site, option="http2" * (site is self.h2), **facts)
            for site in (self.api, self.h2, self.relayed)
        )
        config = lab.folder / "origin.conf"
        config.write_text(
            f"{NGINX.format(**facts)} http {{ {NGINX_HTTP.format(**facts)} {servers} }}"
        )
        lab.daemon(pinned(LOAD_CPU, nginx_argv(config)), self.api.ipv4, 443)
