"""The providers of Pulumi and Terraform that work on no cloud of their own.

Pulumi's types go by their whole tokens, and Terraform's by "terraform:" and their names.
"""

import uuid
from dataclasses import replace

from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Service, Unmodelled


def _id_outputs(made: Item) -> Item:
    prefix = made.get("prefix", "")
    texts = dict.fromkeys(("hex", "b64Url", "b64Std"), made["digest"]) | {"dec": made["number"]}
    return {name: f"{prefix}{text}" for name, text in texts.items()}


# A plan makes up the random texts that go into names. It makes up no number, which could be a port or an address.
_RANDOM = Harmless("It only makes up a value.")
_RANDOM_ID = replace(_RANDOM, outputs=_id_outputs)
_RANDOM_TEXT = replace(_RANDOM, outputs=lambda made: {"result": made["digest"]})
_RANDOM_UUID = replace(_RANDOM, outputs=lambda made: {"result": str(uuid.UUID(int=int(made["digest"], 16)))})
_TIME = Harmless("It only waits, or records a time.")
_KEY = Harmless("It only makes a key or a certificate, which lets nobody in until something trusts it.")
_FILE = Harmless("It only writes a file on the machine that deploys.")
_PLACEHOLDER = Harmless("It only keeps a value in the state.")
_CODE = Unmodelled("run any code, with the credentials of whoever deploys it", holds_data=True)

SERVICE = Service(
    "Other providers",
    {
        "command:local:Command": _CODE,
        "command:remote:Command": _CODE,
        "local:index/file:File": _FILE,
        "local:index/sensitiveFile:SensitiveFile": _FILE,
        "null:index/resource:Resource": _PLACEHOLDER,
        "pulumi-nodejs:dynamic:Resource": _CODE,
        "pulumi-python:dynamic:Resource": _CODE,
        "pulumi:pulumi:StackReference": Harmless("It only reads another stack's outputs."),
        "random:index/randomBytes:RandomBytes": _RANDOM,
        "random:index/randomId:RandomId": _RANDOM_ID,
        "random:index/randomInteger:RandomInteger": _RANDOM,
        "random:index/randomPassword:RandomPassword": _RANDOM_TEXT,
        "random:index/randomPet:RandomPet": _RANDOM,
        "random:index/randomShuffle:RandomShuffle": _RANDOM,
        "random:index/randomString:RandomString": _RANDOM_TEXT,
        "random:index/randomUuid:RandomUuid": _RANDOM_UUID,
        "random:index/randomUuid4:RandomUuid4": _RANDOM_UUID,
        "random:index/randomUuid7:RandomUuid7": _RANDOM_UUID,
        "time:index/offset:Offset": _TIME,
        "time:index/rotating:Rotating": _TIME,
        "time:index/sleep:Sleep": _TIME,
        "time:index/static:Static": _TIME,
        "tls:index/certRequest:CertRequest": _KEY,
        "tls:index/locallySignedCert:LocallySignedCert": _KEY,
        "tls:index/privateKey:PrivateKey": _KEY,
        "tls:index/selfSignedCert:SelfSignedCert": _KEY,
        "terraform:archive_file": _FILE,
        "terraform:local_file": _FILE,
        "terraform:local_sensitive_file": _FILE,
        "terraform:null_resource": _PLACEHOLDER,
        "terraform:provisioner": replace(_CODE, holds_data=False),
        "terraform:random_bytes": _RANDOM,
        "terraform:random_id": _RANDOM_ID,
        "terraform:random_integer": _RANDOM,
        "terraform:random_password": _RANDOM_TEXT,
        "terraform:random_pet": _RANDOM,
        "terraform:random_shuffle": _RANDOM,
        "terraform:random_string": _RANDOM_TEXT,
        "terraform:random_uuid": _RANDOM_UUID,
        "terraform:random_uuid4": _RANDOM_UUID,
        "terraform:random_uuid7": _RANDOM_UUID,
        "terraform:terraform_data": _PLACEHOLDER,
        "terraform:time_offset": _TIME,
        "terraform:time_rotating": _TIME,
        "terraform:time_sleep": _TIME,
        "terraform:time_static": _TIME,
        "terraform:tls_cert_request": _KEY,
        "terraform:tls_locally_signed_cert": _KEY,
        "terraform:tls_private_key": _KEY,
        "terraform:tls_self_signed_cert": _KEY,
    },
    bears_on_the_network=True,
)
