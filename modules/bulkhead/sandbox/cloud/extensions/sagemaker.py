"""SageMaker: the policy of a model package group."""

from typing import Any

from moto.core.responses import ActionResult, EmptyResult
from moto.sagemaker.exceptions import ValidationError
from moto.sagemaker.responses import SageMakerResponse

from bulkhead.sandbox.cloud.patching import extra, missing


def _group(call: Any) -> Any:
    return call.sagemaker_backend.describe_model_package_group(call._get_param("ModelPackageGroupName"))


@missing(SageMakerResponse)
def put_model_package_group_policy(call: Any) -> Any:
    extra(_group(call), "policy")["ResourcePolicy"] = call._get_param("ResourcePolicy")
    return ActionResult({"ModelPackageGroupArn": _group(call).arn})


@missing(SageMakerResponse)
def get_model_package_group_policy(call: Any) -> Any:
    if not (stored := extra(_group(call), "policy")):
        raise ValidationError("Cannot find resource policy")
    return ActionResult(stored)


@missing(SageMakerResponse)
def delete_model_package_group_policy(call: Any) -> Any:
    extra(_group(call), "policy").clear()
    return EmptyResult()
