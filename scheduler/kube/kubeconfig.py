"""Chooses a context from kubeconfig files, by client-go's rules."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from scheduler.errors import InputError
from scheduler.kube.kubeconfig_file import located, read_config
from scheduler.kube.kubeconfig_schema import Cluster, Context, User, extension_of
from scheduler.kube.target import ORIGIN, Origin, Target, server_url
from scheduler.model.spelling import suggestion
from scheduler.model.strict import convert


def choose(files: Sequence[Path], context_name: str | None) -> Target | None:
    """The named context or else the current one, if any. The first file to set a name wins."""
    contexts: dict[str, tuple[Path, Context]] = {}
    clusters: dict[str, tuple[Path, Cluster]] = {}
    users: dict[str, tuple[Path, User]] = {}
    for path in files:
        config = read_config(path)
        context_name = context_name or config.current_context
        contexts = {each.name: (path, each.context) for each in config.contexts} | contexts
        clusters = {each.name: (path, each.cluster) for each in config.clusters} | clusters
        users = {each.name: (path, each.user) for each in config.users} | users
    if not context_name:
        return None
    if context_name not in contexts:
        where = os.pathsep.join(map(str, files))
        raise InputError(
            f'{where}: no context "{context_name}"{suggestion(context_name, contexts)}'
        )

    context_file, context = contexts[context_name]
    where = f'{context_file}: context "{context_name}"'
    if context.cluster not in clusters:
        raise InputError(f'{where}: no cluster "{context.cluster}"')
    cluster_file, cluster = clusters[context.cluster]
    cluster = _resolve_cluster_paths(cluster, cluster_file.absolute().parent)
    with located(f'{cluster_file}: cluster "{context.cluster}"'):
        server = server_url(cluster.server)

    secure = server.startswith("https:")
    if context.user and context.user not in users and secure:
        raise InputError(f'{where}: no user "{context.user}"')
    user_file, user = users.get(context.user, (context_file, User()))
    user = _resolve_user_paths(user, user_file.absolute().parent)
    origin = Origin(
        files=tuple(str(path.absolute()) for path in files),
        cluster_file=str(cluster_file.absolute()),
        user_file=str(user_file.absolute()),
    )
    if inherited := extension_of(user, ORIGIN):
        origin, user = convert(inherited, Origin), replace(user, extensions=())
    if not secure:
        user = _without_credentials(user)
    return Target(context_name, context, replace(cluster, server=server), user, origin)


def with_saved_secrets(target: Target) -> Target:
    """Takes up a token, password or key that has since been replaced in the kubeconfig.

    Any other change may mean another cluster or user, whose secrets must not be sent to ours.
    """
    try:
        files = [path for path in map(Path, target.origin.files) if path.is_file()]
        saved = choose(files, target.context_name)
    except (InputError, OSError):
        return target
    if saved and _identity(saved) == _identity(target):
        return Target(
            target.context_name, target.context, target.cluster, saved.user, target.origin
        )
    return target


def _identity(target: Target) -> object:
    user = target.user
    secrets = ("token", "password", "client_certificate_data", "client_key_data")
    masked = replace(user, extensions=(), **{each: bool(getattr(user, each)) for each in secrets})
    return replace(target.cluster, extensions=()), target.context.user, masked


def _resolve_cluster_paths(cluster: Cluster, folder: Path) -> Cluster:
    return replace(cluster, certificate_authority=_resolve(cluster.certificate_authority, folder))


def _resolve_user_paths(user: User, folder: Path) -> User:
    plugin = user.exec
    if plugin and os.sep in plugin.command:  # a bare name is looked up on PATH
        plugin = replace(plugin, command=_resolve(plugin.command, folder))
    return replace(
        user,
        client_certificate=_resolve(user.client_certificate, folder),
        client_key=_resolve(user.client_key, folder),
        token_file=_resolve(user.token_file, folder),
        exec=plugin,
    )


def _resolve(path: str, folder: Path) -> str:
    return path and os.path.normpath(folder / path)


def _without_credentials(user: User) -> User:
    """client-go sends none over plain HTTP, though it still impersonates."""
    return User(
        as_user=user.as_user,
        as_uid=user.as_uid,
        as_groups=user.as_groups,
        as_user_extra=user.as_user_extra,
    )
