"""A kubeconfig's fields. As in kubectl, unknown ones are passed over and an empty one is unset."""

from typing import Any, Literal

from msgspec import Struct, field


class _Section(Struct, frozen=True, omit_defaults=True, rename="kebab"):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # the fields hold secrets


class Extension(_Section, frozen=True):
    name: str = ""
    extension: Any = None


class Cluster(_Section, frozen=True):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()


class EnvVar(_Section, frozen=True):
    name: str
    value: str = ""


class Exec(_Section, frozen=True, rename="camel"):
    api_version: str = ""
    command: str = ""
    args: tuple[str, ...] = ()
    env: tuple[EnvVar, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class AuthProvider(_Section, frozen=True):
    name: str = ""
    config: dict[str, str] = {}


class User(_Section, frozen=True):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    auth_provider: AuthProvider | None = None
    exec: Exec | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}
    extensions: tuple[Extension, ...] = ()


class Context(_Section, frozen=True):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class NamedCluster(_Section, frozen=True):
    name: str = ""
    cluster: Cluster = Cluster()


class NamedUser(_Section, frozen=True):
    name: str = ""
    user: User = field(default_factory=User)


class NamedContext(_Section, frozen=True):
    name: str = ""
    context: Context = Context()


class Config(_Section, frozen=True):
    api_version: Literal["", "v1"] = field(default="", name="apiVersion")
    kind: Literal["", "Config"] = ""
    current_context: str = ""
    clusters: tuple[NamedCluster, ...] = ()
    users: tuple[NamedUser, ...] = ()
    contexts: tuple[NamedContext, ...] = ()


def extension_of(entry: Cluster | User, name: str) -> Any:
    return next((each.extension for each in entry.extensions if each.name == name), None)
