"""The cluster and user that a command has chosen. They never change while it runs."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec.structs import replace
from yarl import URL

from scheduler.errors import InputError
from scheduler.kube import kubeconfig_schema as schema
from scheduler.kube.kubeconfig_file import file_or_data, located
from scheduler.kube.proxies import proxy_for

ORIGIN = "tessera.dev/origin"
"""The extension by which a child process's kubeconfig points back to the real one."""


class Origin(msgspec.Struct, frozen=True, rename="camel"):
    """Where a target was read."""

    files: tuple[str, ...]
    cluster_file: str
    user_file: str
    working_directory: str = "."


@dataclass(frozen=True)
class Target:
    context_name: str
    context: schema.Context
    cluster: schema.Cluster
    user: schema.User
    origin: Origin

    def __post_init__(self) -> None:
        with self.in_user():
            _check_user(self.user)
            if not all(value.isprintable() for _, value in self.impersonation):
                raise InputError("as, as-uid, as-groups or as-user-extra has a control character")

    @property
    def server(self) -> str:
        return self.cluster.server

    @cached_property
    def proxy(self) -> str | None:
        with self.in_cluster():
            return proxy_for(self.server, self.cluster.proxy_url)

    @property
    def description(self) -> str:
        user = f"user {self.context.user}" if self.context.user else "no user"
        if self.server.startswith("http:"):
            user = "no credentials over plain HTTP"
        parts = [f"context {self.context_name}", user]
        if self.user.as_user:
            groups = " and ".join(self.user.as_groups)
            parts.append(f"impersonating {self.user.as_user}{groups and f' in {groups}'}")
        return f"{self.server} ({', '.join(parts)})"

    @property
    def impersonation(self) -> list[tuple[str, str]]:
        """The headers that every request carries."""
        user = self.user
        headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
        headers = [(name, value) for name, value in headers if value]
        headers += (("Impersonate-Group", group) for group in user.as_groups)
        for key, values in user.as_user_extra.items():
            headers += ((f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values)
        return headers

    def read_certificate_authority(self) -> bytes:
        cluster = self.cluster
        with self.in_cluster():
            authority = file_or_data(
                "certificate-authority",
                cluster.certificate_authority,
                cluster.certificate_authority_data,
            )
            if authority and cluster.insecure_skip_tls_verify:
                raise InputError("certificate-authority and insecure-skip-tls-verify are both set")
            return authority

    def in_cluster(self) -> AbstractContextManager[None]:
        return located(f'{self.origin.cluster_file}: cluster "{self.context.cluster}"')

    def in_user(self) -> AbstractContextManager[None]:
        return located(f'{self.origin.user_file}: user "{self.context.user}"')

    def write_kubeconfig(self, path: Path) -> Path:
        """Writes a kubeconfig that pins a child process to this cluster and user."""
        origin = replace(self.origin, working_directory=str(Path.cwd()))
        user = replace(self.user, extensions=(schema.Extension(ORIGIN, origin),))
        config = schema.Config(
            current_context=self.context_name,
            contexts=(schema.NamedContext(self.context_name, self.context),),
            clusters=(schema.NamedCluster(self.context.cluster, self.cluster),),
            users=(schema.NamedUser(self.context.user, user),),
        )
        path.touch(0o600)
        path.write_bytes(msgspec.json.encode(config))
        return path


def server_url(server: str) -> str:
    """Normalises a kubeconfig's `server`. No scheme means HTTP, and a path is kept as a prefix."""
    try:
        url = URL(server if "://" in server else f"http://{server}")
    except ValueError:
        url = URL()
    bare_path = "://" not in server and url.path != "/"
    if url.scheme not in ("http", "https") or not url.host or bare_path:
        raise InputError("server must be an HTTP or HTTPS URL, or HOST:PORT")
    if url.user or url.password:
        raise InputError("server: a user or password in the URL is not supported")
    return str(url.with_query(None).with_fragment(None)).rstrip("/")


def _check_user(user: schema.User) -> None:
    if (user.token or user.token_file) and (user.username or user.password):
        raise InputError("a token and a username or password are both set")
    if user.exec and user.auth_provider:
        raise InputError("exec and auth-provider are both set")
    if user.auth_provider and (name := user.auth_provider.name) != "oidc":
        raise InputError(f'auth-provider "{name}" is not supported: use its exec plugin')
    if (user.as_uid or user.as_groups or user.as_user_extra) and not user.as_user:
        raise InputError("as-uid, as-groups and as-user-extra need as")
