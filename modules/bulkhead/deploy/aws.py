"""The engine for `target: aws`: the user's credentials and backend, and always the official plugin."""

import os
from collections.abc import Mapping

from bulkhead.deploy.engine import Engine
from bulkhead.deploy.project import Project, engine_executable
from bulkhead.errors import InputError
from bulkhead.spec.load import LAB_VARIABLE


def check(environment: Mapping[str, str]) -> None:
    if not environment.get("PULUMI_BACKEND_URL"):
        raise InputError("on AWS, Pulumi's state needs a lasting place; set PULUMI_BACKEND_URL, such as s3://BUCKET")
    if not environment.keys() & {"PULUMI_CONFIG_PASSPHRASE", "PULUMI_CONFIG_PASSPHRASE_FILE"}:
        raise InputError("on AWS, Pulumi's state needs a passphrase; set PULUMI_CONFIG_PASSPHRASE_FILE")


def engine(project: Project) -> Engine:
    environment = {**os.environ, **project.engine_variables(), LAB_VARIABLE: str(project.lab_file)}
    return Engine(project, engine_executable(), environment)
