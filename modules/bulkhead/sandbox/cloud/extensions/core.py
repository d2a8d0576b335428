"""moto's request handling."""

import functools

from moto.core import responses

# moto lists a class's methods anew for every request.
responses.method_names_from_class = functools.cache(responses.method_names_from_class)
