"""Making and checking a seal's SSHSIG signature, by ssh-keygen."""

import os
import re
import tempfile
from collections.abc import Mapping

from farhand.daemon.policy.rules import Trust
from farhand.daemon.transports.ssh.config import run_program
from farhand.protocol.errors import FarhandError
from farhand.worker.contract.rules import SIGNATURE_START

_NAMESPACE = "farhand-seal"
_SIGNATURE_REST = re.compile(rb"[A-Za-z0-9+/=\n]+-----END SSH SIGNATURE-----\n?")


async def sign(manifest: bytes, key: str, env: Mapping[str, str]) -> bytes:
    """The seal: the manifest, followed by its signature."""
    done = await run_program(
        ["ssh-keygen", "-Y", "sign", "-n", _NAMESPACE, "-f", key], env, manifest
    )
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise FarhandError("auth_required", f"cannot sign with {key}: {reason}")
    return manifest + done.stdout


async def refusal(seal: bytes, trust: Trust, env: Mapping[str, str]) -> str | None:
    """Why the seal is not to be trusted, as the end of a sentence; None if it is."""
    manifest, start, rest = seal.partition(SIGNATURE_START)
    signers, *revoked = trust.files
    for path in trust.files:
        if not os.path.isfile(path) or not os.access(path, os.R_OK):
            return f"cannot be checked, since {path} cannot be read"
    if not (manifest and start):
        return "is not signed"
    if not _SIGNATURE_REST.fullmatch(rest):  # ssh-keygen would overlook text after the end
        return "has something besides a signature after its manifest"
    with tempfile.NamedTemporaryFile() as signature:
        signature.write(start + rest)
        signature.flush()
        common = ["-f", signers, "-s", signature.name]
        lookup = await run_program(["ssh-keygen", "-Y", "find-principals", *common], env)
        principals = [] if lookup.returncode else os.fsdecode(lookup.stdout).splitlines()
        for principal in principals:
            verify = ["ssh-keygen", "-Y", "verify", "-n", _NAMESPACE, "-I", principal, *common]
            if (await run_program(verify, env, manifest)).returncode:
                continue
            if revoked and (await run_program([*verify, "-r", *revoked], env, manifest)).returncode:
                return "was made with a revoked key"
            return None
    return "does not match its signature" if principals else f"is by no key in {signers}"
