"""A folder of certificates for mutual TLS: `ca.pem`, and each role's `.pem` and `.key`."""

import os
import secrets
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from daskamp.errors import InputError
from daskamp.extras import require

_AUTHORITY = "ca.pem"
_ROLES = ("scheduler", "worker", "client")
_CLOCK_SKEW = timedelta(hours=1)  # another machine's clock may run behind this one's


def write_certificates(folder: Path, days: int) -> datetime:
    """Write a new authority's certificates, and return when they expire.

    The authority's key is never written, so nobody can be admitted to the cluster afterwards.
    """
    expiry = datetime.now(UTC) + timedelta(days=days)
    files = _issued(expiry)
    for name in files:
        if os.path.lexists(folder / name):
            raise InputError(
                f"{folder / name} exists, and certificates are never replaced. "
                "Choose another folder."
            )
    folder.mkdir(parents=True, exist_ok=True)
    written = []
    try:
        for name, content in files.items():
            mode = 0o600 if name.endswith(".key") else 0o644
            descriptor = os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
            written.append(folder / name)
            with open(descriptor, "wb") as file:
                file.write(content)
    except BaseException:
        for path in written:  # part of a set is useless, and would block the next attempt
            path.unlink()
        raise
    return expiry


def client_security(folder: str | Path) -> Any:
    """dask's TLS settings for a client. The scheduler's and workers' files need not be there."""
    distributed = require("distributed", "cluster")
    files = [Path(folder, name) for name in (_AUTHORITY, "client.pem", "client.key")]
    for path in files:
        try:
            path.open("rb").close()
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(
                f"{path} is missing. --tls takes a folder that `daskamp certificates` wrote."
            ) from None
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    authority, certificate, key = map(str, files)
    security = distributed.Security(
        require_encryption=True,
        tls_ca_file=authority,
        tls_client_cert=certificate,
        tls_client_key=key,
    )
    try:
        security.get_connection_args("client")
    except ssl.SSLError as error:
        raise InputError(
            f"The certificates in {folder} are damaged, or the key is not theirs: {error}"
        ) from None
    return security


def _issued(expiry: datetime) -> dict[str, bytes]:
    require("cryptography", "cluster")
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    def named(name: str) -> x509.Name:
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])

    signer = ec.generate_private_key(ec.SECP256R1())
    issuer = named(f"daskamp authority {secrets.token_hex(4)}")  # tells two clusters apart

    def certificate(key: ec.EllipticCurvePrivateKey, role: str | None) -> bytes:
        signs = role is None
        usage = x509.KeyUsage(
            digital_signature=not signs, key_cert_sign=signs, crl_sign=signs,
            content_commitment=False, key_encipherment=False, data_encipherment=False,
            key_agreement=False, encipher_only=False, decipher_only=False,
        )  # fmt: skip
        # Strict X.509 checks, Python's default since 3.13, want the usage and both identifiers.
        extensions: list[tuple[x509.ExtensionType, bool]] = [
            (x509.BasicConstraints(ca=signs, path_length=0 if signs else None), True),
            (usage, True),
            (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False),
        ]
        if role:
            purposes = [x509.ExtendedKeyUsageOID.CLIENT_AUTH]
            if role != "client":  # the others both listen and dial
                purposes.append(x509.ExtendedKeyUsageOID.SERVER_AUTH)
            extensions.append((x509.ExtendedKeyUsage(purposes), False))
            # dask checks no host names, so one certificate serves at any address.
            extensions.append((x509.SubjectAlternativeName([x509.DNSName(role)]), False))
        builder = x509.CertificateBuilder(
            issuer_name=issuer,
            subject_name=named(f"daskamp {role}") if role else issuer,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=(datetime.now(UTC) - _CLOCK_SKEW).replace(tzinfo=None),
            not_valid_after=expiry.replace(tzinfo=None),
        )
        for extension, critical in extensions:
            builder = builder.add_extension(extension, critical)
        return builder.sign(signer, hashes.SHA256()).public_bytes(Encoding.PEM)

    files = {_AUTHORITY: certificate(signer, None)}
    for role in _ROLES:
        key = ec.generate_private_key(ec.SECP256R1())
        files[f"{role}.pem"] = certificate(key, role)
        files[f"{role}.key"] = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return files
