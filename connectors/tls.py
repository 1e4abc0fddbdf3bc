"""One TLS configuration for every client that is written in Python."""

import ssl

from ..schema.errors import InputError
from ..schema.server_settings import Credentials


def tls_context(credentials: Credentials) -> ssl.SSLContext:
    """Verifies the server's certificate and name, always."""
    try:
        context = ssl.create_default_context(cafile=credentials.ca_file)
    except ssl.SSLError as error:
        raise InputError(f"{credentials.ca_file}: holds no PEM certificate") from error
    # Python 3.13 turns this on, and then refuses the authority that Elasticsearch generates.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if credentials.certificate_file:
        try:
            context.load_cert_chain(credentials.certificate_file, credentials.key_file, password="")
        except ssl.SSLError as error:
            raise InputError(
                f"{credentials.certificate_file} and {credentials.key_file}: "
                "not a PEM certificate and its unencrypted key"
            ) from error
    return context
