"""nginx with HTTP/2 as an origin, with git's own HTTP backend behind it."""
import base64
import io
import json
import subprocess
import tarfile
import zipfile

from .unpacked import debian_package
from .waiting import wait_for

CONFIG = """
daemon off; master_process off; user root; pid {folder}/pid; error_log stderr;
events {{}}
http {{
    log_format plain '$server_protocol $request_method $host$request_uri $status '
        '$http_authorization';
    access_log {folder}/access.log plain;
    client_body_temp_path {folder}/tmp; fastcgi_temp_path {folder}/tmp;
    proxy_temp_path {folder}/tmp; scgi_temp_path {folder}/tmp; uwsgi_temp_path {folder}/tmp;
    client_max_body_size 0; gzip on; gzip_types *; default_type text/html;
    server {{
        listen {site.ipv4}:80; listen {site.ipv4}:443 ssl http2;
        ssl_certificate {pem}; ssl_certificate_key {pem};
        root {folder}/www;
        location /stored/ {{ gzip off; add_header Content-Encoding gzip; }}
        location ~ /(info/refs|git-upload-pack|git-receive-pack)$ {{
            if ($http_authorization != "Basic {login}") {{
                add_header WWW-Authenticate 'Basic realm="git"' always;
                return 401;
            }}
            fastcgi_pass unix:{folder}/cgi.sock;
            fastcgi_param SCRIPT_FILENAME {backend}; fastcgi_param GIT_PROJECT_ROOT {folder}/git;
            fastcgi_param GIT_HTTP_EXPORT_ALL 1; fastcgi_param REMOTE_USER agent;
            fastcgi_param PATH_INFO $uri; fastcgi_param QUERY_STRING $query_string;
            fastcgi_param REQUEST_METHOD $request_method; fastcgi_param CONTENT_TYPE $content_type;
            fastcgi_param CONTENT_LENGTH $content_length;
        }}
    }}
}}
"""


def git(*arguments, **options):
    return subprocess.run(
        ["git", "-c", "user.name=lab", "-c", "user.email=lab@example.com", *arguments],
        check=True,
        capture_output=True,
        text=True,
        **options,
    ).stdout


class Web:
    """Serves `www` under each of `names`. Repositories want `git_token`, as GitHub would."""

    def __init__(self, lab, *names, git_token="none"):
        self.site = site = lab.site(names[0])
        self._folder = folder = lab.folder / names[0]
        self.www = folder / "www"
        self.www.mkdir(parents=True)
        for name in names:
            lab.dns.set(name, site.ipv4)
        (folder / "nginx.conf").write_text(
            CONFIG.format(
                folder=folder,
                site=site,
                pem=lab.ca.issue(*names),
                backend=git("--exec-path").strip() + "/git-http-backend",
                login=base64.b64encode(f"x-access-token:{git_token}".encode()).decode(),
            )
        )
        lab.internet.popen(
            [debian_package("fcgiwrap") / "usr/sbin/fcgiwrap", "-s", f"unix:{folder}/cgi.sock"]
        )
        wait_for((folder / "cgi.sock").exists, "fcgiwrap")
        lab.daemon(
            [
                debian_package("nginx") / "usr/sbin/nginx",
                "-e",
                "stderr",
                "-c",
                folder / "nginx.conf",
            ],
            site.ipv4,
            443,
        )

    @property
    def log(self):
        return (self._folder / "access.log").read_text()

    def put(self, path, content):
        file = self.www / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())

    def offer_wheel(self):
        """As PyPI would offer the package "demo", whose module prints "installed"."""
        wheel, name = io.BytesIO(), "demo-1.0-py3-none-any.whl"
        with zipfile.ZipFile(wheel, "w") as archive:
            archive.writestr("demo.py", "print('installed')")
            archive.writestr(
                "demo-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n"
            )
            archive.writestr(
                "demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"
            )
            archive.writestr("demo-1.0.dist-info/RECORD", "")
        self.put(name, wheel.getvalue())
        self.put(
            "simple/demo/index.html", f'<a href="https://files.pythonhosted.org/{name}">{name}</a>'
        )

    def offer_npm_package(self):
        """As npm's registry would offer "@acme/demo"."""
        manifest, tarball = {"name": "@acme/demo", "version": "1.0.0"}, io.BytesIO()
        with tarfile.open(fileobj=tarball, mode="w:gz") as archive:
            entry = tarfile.TarInfo("package/package.json")
            entry.size = len(json.dumps(manifest))
            archive.addfile(entry, io.BytesIO(json.dumps(manifest).encode()))
        self.put("demo.tgz", tarball.getvalue())
        manifest["dist"] = {"tarball": "https://registry.npmjs.org/demo.tgz"}
        index = {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
        self.put("@acme/demo", json.dumps({**manifest, **index}))

    def repository(self, name):
        """A bare repository with one commit on main."""
        path = self._folder / "git" / f"{name}.git"
        git("init", "--bare", "--initial-branch=main", path)
        tree = git("-C", path, "mktree", input="").strip()
        git(
            "-C",
            path,
            "update-ref",
            "refs/heads/main",
            git("-C", path, "commit-tree", "-m", "start", tree).strip(),
        )
        return path
