"""Which files are taken for credentials while git does not track them."""

import re

_NAME = re.compile(
    rb"""(?:^|/)(?:
        \.env[^/]* | [^/]*\.env
      | \.(?:npmrc|netrc|pypirc|pgpass|htpasswd|git-credentials|dockercfg|s3cfg|boto|vault-token|my\.cnf|dev\.vars)
      | _netrc | kubeconfig
      | id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?
      | [^/]*\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfstate|tfstate\.backup)
      | \.?(?:credentials|secrets?)(?:\.(?:json|ya?ml|toml|ini))?
      | (?:client[-_]secret|service[-_]account)[^/]*\.json
      | \.(?:ssh|aws|gnupg|kube)/.* | \.docker/config\.json
    )\Z""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_PRIVATE_KEY = re.compile(rb"\s*-----BEGIN [A-Z0-9 ]*PRIVATE KEY")


def is_named_like_one(name: bytes) -> bool:
    return _NAME.search(name) is not None


def is_private_key(content: bytes) -> bool:
    """Only a file that starts as one: quoting a key must not hide a program from its reviewer."""
    return _PRIVATE_KEY.match(content) is not None
