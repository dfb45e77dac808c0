"""Mock OAuth services, with the routes and token shapes of the logins in conf/logins.yaml.

    service = ClaudeService(lab)
    api = Anthropic(lab, accepts=service.accepts)
    service.client(box).log_in()

Each is as strict as a real one may be. A refresh ends the earlier access token. A refresh token
works once, and a second use ends the whole login.
"""
import base64
import dataclasses
import hashlib
import json
import secrets
import threading
import time
import urllib.parse

FORM, JSON = "application/x-www-form-urlencoded", "application/json"
USER = "user@example.com"


def _base64(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def jwt(claims):
    parts = [json.dumps(part).encode() for part in ({"alg": "RS256", "typ": "JWT"}, claims)]
    return ".".join(map(_base64, [*parts, secrets.token_bytes(256)]))


def claims_of(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


def parameters_of(request):
    if request.headers.get_content_type() == JSON:
        return json.loads(request.body)
    return dict(urllib.parse.parse_qsl(request.body.decode()))


@dataclasses.dataclass
class Grant:
    account: str
    client_id: str
    access: str = None
    refresh: str = None


class Service:
    """
    origin     the token route's
    issued     every real token so far
    refreshes  how many have succeeded
    lifetime   of the next access token, in seconds
    send       `function(exchange, reply)`, which a test can replace, to delay or encode the reply
    """

    LOGIN = HOST = PATH = SCOPE = None
    ROTATES = True
    REFRESH_TYPE = JSON

    def __init__(self, lab):
        self.origin = lab.origin(self.HOST)
        self.origin.routes[self.PATH] = self._token
        self.url = self.origin.url + self.PATH
        self.issued, self.refreshes, self.lifetime = [], 0, 3600
        self.send = lambda exchange, reply: exchange.reply(reply)
        self._codes, self._grants, self._spent = {}, [], {}
        self._lock = threading.Lock()

    def client(self, box):
        return Client(self, box)

    def code_for(self, account=USER, challenge=None):
        code = secrets.token_urlsafe(24)
        self._codes[code] = account, challenge
        return code

    def approve(self, url, account=USER):
        """As the user in a browser. Returns the address to go on to, and its query."""
        asked = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(url).query))
        code = self.code_for(account, asked.get("code_challenge"))
        return asked["redirect_uri"], {"code": code, "state": asked["state"]}

    def account_of(self, access_token):
        return {grant.access: grant.account for grant in self._grants}.get(access_token)

    def accepts(self, access_token):
        return self.account_of(access_token) is not None

    def expire_access_tokens(self):
        for grant in self._grants:
            grant.access = None

    def end_logins(self):
        self._grants.clear()

    def _redeem(self, asked):
        account, challenge = self._codes.pop(asked.get("code") or asked.get("device_code"), [0, 0])
        proof = _base64(hashlib.sha256(asked.get("code_verifier", "").encode()).digest())
        if not account or challenge not in (None, proof):
            return None
        self._grants.append(Grant(account, asked["client_id"]))
        return self._grants[-1]

    def _renew(self, asked):
        token = asked["refresh_token"]
        if self._spent.get(token) in self._grants:
            self._grants.remove(self._spent[token])
        for grant in self._grants:
            if (grant.refresh, grant.client_id) == (token, asked.get("client_id")):
                self.refreshes += 1
                if self.ROTATES:
                    self._spent[token], grant.refresh = grant, None
                return grant
        return None

    def _token(self, exchange, request):
        asked = parameters_of(request)
        with self._lock:
            is_refresh = asked["grant_type"] == "refresh_token"
            if not (grant := self._renew(asked) if is_refresh else self._redeem(asked)):
                return exchange.reply({"error": "invalid_grant"}, status=400)
            reply = {"token_type": "Bearer", "expires_in": self.lifetime, "scope": self.SCOPE}
            reply.update(self._tokens(grant))
            if grant.refresh:
                del reply["refresh_token"]
            grant.access = reply["access_token"]
            grant.refresh = grant.refresh or reply["refresh_token"]
            self.issued += [value for name, value in reply.items() if name.endswith("_token")]
        self.send(exchange, reply)

    def _signed(self, **claims):
        now = int(time.time())
        return jwt({"iat": now, "exp": now + self.lifetime, "jti": secrets.token_hex(), **claims})


class ClaudeService(Service):
    LOGIN, HOST, PATH = "claude", "platform.claude.com", "/v1/oauth/token"
    SCOPE = "user:inference user:profile user:sessions:claude_code"
    ACCOUNT, ORGANIZATION = (f"00000000-0000-4000-8000-00000000000{n}" for n in (1, 2))

    def _tokens(self, grant):
        return {
            "access_token": "sk-ant-oat01-" + secrets.token_urlsafe(71),
            "refresh_token": "sk-ant-ort01-" + secrets.token_urlsafe(71),
            "account": {"uuid": self.ACCOUNT, "email_address": grant.account},
            "organization": {"uuid": self.ORGANIZATION, "name": "Acme"},
        }

    def approve(self, url, account=USER):
        """Claude Code prints a short link, whose query is only the challenge of PKCE."""
        challenge = urllib.parse.urlsplit(url).query.removeprefix("z-")
        return None, {"code": self.code_for(account, challenge), "state": challenge}

    def serve_profile(self, api):
        """What Claude Code asks the model API about the account."""
        profile = {
            "account": {"uuid": self.ACCOUNT, "email": USER},
            "organization": {"uuid": self.ORGANIZATION, "organization_type": "claude_max"},
        }
        api.origin.routes["/api/oauth/profile"] = api.guarded(lambda e, _: e.reply(profile))
        api.origin.routes["/api/oauth/claude_cli/roles"] = api.guarded(lambda e, _: e.reply({}))


class ChatGPTService(Service):
    LOGIN, HOST, PATH = "codex", "auth.openai.com", "/oauth/token"
    SCOPE = "openid profile email offline_access"
    AUTH_CLAIM = "https://api.openai.com/auth"
    ACCOUNT = {"chatgpt_account_id": "account-1", "chatgpt_plan_type": "plus"}

    def __init__(self, lab):
        super().__init__(lab)
        routes = self.origin.routes
        routes["/api/accounts/deviceauth/usercode"] = lambda exchange, _: exchange.reply(
            {"device_auth_id": "device-1", "user_code": "ABCD-1234", "interval": "1"}
        )
        routes["/api/accounts/deviceauth/token"] = lambda exchange, _: exchange.reply(
            {"authorization_code": self.code_for(), "code_verifier": "v", "code_challenge": "c"}
        )

    def serve_profile(self, api):
        """Before its first call, Codex asks the model API where the account is served."""
        account = {
            "id": self.ACCOUNT["chatgpt_account_id"],
            "workspace_backend_origin": api.origin.url,
            "account_routing_override": "NO_CONSTRAINT",
        }
        api.origin.routes["/backend-api/wham/accounts/check"] = api.guarded(
            lambda exchange, _: exchange.reply({"accounts": [account]})
        )

    def _tokens(self, grant):
        auth = {self.AUTH_CLAIM: self.ACCOUNT}
        return {
            "access_token": self._signed(**auth),
            "id_token": self._signed(email=grant.account, **auth),
            "refresh_token": "rt_" + secrets.token_urlsafe(64),
        }


class GoogleService(Service):
    LOGIN, HOST, PATH = "gemini", "oauth2.googleapis.com", "/token"
    SCOPE = "openid https://www.googleapis.com/auth/cloud-platform"
    ROTATES = False
    REFRESH_TYPE = FORM

    def __init__(self, lab):
        super().__init__(lab)
        self._people = lab.origin("www.googleapis.com")

    def serve_profile(self, api):
        """What Gemini CLI asks about its token and its user."""
        about = {"scope": self.SCOPE, "expires_in": 3600, "email": USER}
        route = api.guarded(lambda exchange, _: exchange.reply(about))
        self.origin.routes["/tokeninfo"] = self._people.routes["/oauth2/v2/userinfo"] = route

    def _tokens(self, grant):
        return {
            "access_token": "ya29." + secrets.token_urlsafe(150),
            "id_token": self._signed(email=grant.account),
            "refresh_token": "1//" + secrets.token_urlsafe(75),
        }


class Client:
    """Does from inside a sandbox what an agent does. `tokens` are the latest that it was given."""

    ID = "client-1"

    def __init__(self, service, box):
        self._service, self._box = service, box
        self.tokens = {}

    def ask(self, kind=JSON, **parameters):
        """The response of the token route, with its `json`."""
        body = json.dumps(parameters) if kind == JSON else urllib.parse.urlencode(parameters)
        response = self._box.request(self._service.url, "POST", body, {"Content-Type": kind})
        response.json = json.loads(response.body) if response.status != 502 else None
        if response.status == 200:
            self.tokens.update(response.json)
        return response

    def log_in(self, account=USER):
        code = self._service.code_for(account)
        return self.ask(FORM, grant_type="authorization_code", code=code, client_id=self.ID)

    def refresh_parameters(self):
        token = self.tokens["refresh_token"]
        return {"grant_type": "refresh_token", "refresh_token": token, "client_id": self.ID}

    def refresh(self, **more):
        return self.ask(self._service.REFRESH_TYPE, **{**self.refresh_parameters(), **more})

    def call(self, url, method="GET", body=None):
        bearer = {"Authorization": "Bearer " + self.tokens["access_token"]}
        return self._box.request(url, method, body, bearer)


class Scene:
    """A login's service and API, and sandboxes that use the login.

    `api` takes only live access tokens, and answers each request to `url` with the account.
    """

    APIS = {
        "claude": (ClaudeService, "api.anthropic.com", "/whoami"),
        "codex": (ChatGPTService, "chatgpt.com", "/backend-api/whoami"),
        "gemini": (GoogleService, "cloudcode-pa.googleapis.com", "/v1internal:whoami"),
    }

    def __init__(self, lab, keyweir, login="claude"):
        service, host, path = self.APIS[login]
        self.keyweir, self.login = keyweir, login
        self.service, self.api = service(lab), lab.origin(host)
        self.api.routes[path] = self._whoami
        self.url = self.api.url + path
        self.keys = {"allow": [host, service.HOST], "logins": [login]}
        self.stored_file = keyweir.state / "logins" / login / "login.json"

    def _whoami(self, exchange, request):
        account = self.service.account_of(request.headers["Authorization"].split()[-1])
        exchange.reply((account or "nobody").encode(), status=200 if account else 401)

    def start(self, how="wrap", like=None, **keys):
        """A sandbox and its client, which has the placeholders of the client `like`."""
        box = self.keyweir.start(how, **{**self.keys, **keys})
        client = self.service.client(box)
        client.tokens = dict(like.tokens) if like else {}
        return box, client

    def confirm(self, box, account=USER):
        return self.keyweir("login", "confirm", "--account", account, box.id)

    def start_logged_in(self, **keys):
        box, client = self.start(**keys)
        assert client.log_in().status == 200
        assert self.confirm(box).returncode == 0
        return box, client

    def account_seen_by(self, client):
        """The account that its call is made with, or else the status."""
        response = client.call(self.url)
        return response.body.decode() if response.status == 200 else response.status

    def stored(self, token):
        return json.loads(self.stored_file.read_text())[token]["value"]
