"""Whatever the sandbox has acknowledged survives `kill -9` of its server, with the IDs that the caller was given."""

import hashlib
import http.client
import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from bulkhead import processes
from bulkhead.sandbox import control, distribution
from support.permissions import EVERYTHING, Organization, refusal


@pytest.fixture(scope="module")
def org(empty_sandbox):
    return Organization(empty_sandbox)


def kill(sandbox):
    (server := sandbox.process()).kill()
    processes.end(server)


def plain(answer):
    return {name: value for name, value in answer.items() if name != "ResponseMetadata"}


def push_an_image(org, account):
    """Push an image of one blob through the registry. Return a function that pulls that blob."""
    ecr = org.admin(account, "ecr")
    ecr.create_repository(repositoryName="images")
    [login] = ecr.get_authorization_token()["authorizationData"]
    headers = {"Authorization": f"Basic {login['authorizationToken']}"}
    root = f"/v2/{login['proxyEndpoint'].removeprefix('https://')}/images"

    def ask(method, path, body=None, **more):
        connection = http.client.HTTPConnection(control.HOST, org.record.port)
        connection.request(method, path, body, headers | more)
        with connection.getresponse() as response:
            assert response.status < 300, response.read()
            return response.headers["Location"] or response.read()

    digest, kind = f"sha256:{hashlib.sha256(b'{}').hexdigest()}", "application/vnd.oci.image.manifest.v1+json"
    ask("PUT", f"{ask('POST', f'{root}/blobs/uploads/')}&digest={digest}", b"{}")
    config = {"mediaType": "application/vnd.oci.image.config.v1+json", "digest": digest, "size": 2}
    manifest = {"schemaVersion": 2, "mediaType": kind, "config": config, "layers": []}
    ask("PUT", f"{root}/manifests/1.0", json.dumps(manifest), **{"Content-Type": kind})
    return lambda: ask("GET", f"{root}/blobs/{digest}")


def launch(org, account):
    """Launch an instance in the default VPC, which only a read makes, and return its address."""
    ec2 = org.admin(account, "ec2")
    subnet = ec2.describe_subnets()["Subnets"][0]["SubnetId"]
    made = ec2.run_instances(ImageId="ami-12345678", MinCount=1, MaxCount=1, SubnetId=subnet)
    return made["Instances"][0]["PrivateIpAddress"]


def write_to_each_service(org, account):
    """Return a function that reads it all back."""
    services = ("cloudtrail", "dynamodb", "ec2", "ecr", "iam", "kms", "s3", "secretsmanager")
    cloudtrail, dynamodb, ec2, ecr, iam, kms, s3, secrets = (org.admin(account, service) for service in services)
    key = kms.create_key(KeyUsage="SIGN_VERIFY", KeySpec="ECC_NIST_P256")["KeyMetadata"]["Arn"]
    launch(org, account)
    ec2.allocate_address()
    session = org.role(account, EVERYTHING).aws("sts")
    iam.create_user(UserName="ann")
    ann = org.holding(iam.create_access_key(UserName="ann")["AccessKey"], "sts")
    secrets.create_secret(Name="token", SecretString="text")
    schema = {"KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}], "BillingMode": "PAY_PER_REQUEST"}
    types = [{"AttributeName": "id", "AttributeType": "S"}]
    dynamodb.create_table(TableName="leases", AttributeDefinitions=types, **schema)
    count = {"UpdateExpression": "ADD tokens :one", "ExpressionAttributeValues": {":one": {"N": "1"}}}
    dynamodb.update_item(TableName="leases", Key={"id": {"S": "gpu"}}, **count)
    pull = push_an_image(org, account)
    bucket = org.bucket(account)
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    s3.put_object(Bucket=bucket, Key="weights", Body=b"kept")

    def read():
        answers = (
            ec2.describe_instances(),
            ec2.describe_addresses(),
            iam.list_roles(),
            session.get_caller_identity(),
            ann.get_caller_identity(),
            secrets.get_secret_value(SecretId="token"),
            dynamodb.scan(TableName="leases"),
            kms.get_public_key(KeyId=key),
            ecr.describe_images(repositoryName="images"),
            s3.list_object_versions(Bucket=bucket),
            cloudtrail.lookup_events(LookupAttributes=[{"AttributeKey": "ReadOnly", "AttributeValue": "false"}]),
        )
        return [*map(plain, answers), pull(), s3.get_object(Bucket=bucket, Key="weights")["Body"].read()]

    return read


def keys_in(org, bucket):
    return [entry["Key"] for entry in org.admin(org.red, "s3").list_objects_v2(Bucket=bucket)["Contents"]]


def test_every_acknowledged_write_survives_a_kill_with_its_ids_and_times(org):
    distribution.fetch(print)
    # The second round is quick, as moto has been imported, so most of it is only in the journal.
    readers = [write_to_each_service(org, account) for account in (org.red, org.blue)]
    before, writes = readers[1](), control.ask(org.record)["writes"]
    kill(org.sandbox)
    org.sandbox.start()
    assert (readers[1](), control.ask(org.record)["writes"]) == (before, writes)
    assert before[-2:] == readers[0]()[-2:] == [b"{}", b"kept"]
    assert launch(org, org.blue).endswith(".5"), "AWS reserves a subnet's first addresses, and .4 is taken"
    assert "another answer" not in org.sandbox.folder.log.read_text()


def test_a_torn_entry_loses_nothing_and_a_reset_replays_nothing(org):
    bucket, s3, sandbox = org.bucket(org.red), org.admin(org.red, "s3"), org.sandbox
    sandbox.save()
    sandbox.folder.take_checkpoint()
    for name in ("first", "second"):
        s3.put_object(Bucket=bucket, Key=name)
        kill(sandbox)
        with sandbox.folder.journal.open("ab") as journal:
            journal.write(b"\0\0\0\0\0\0\1\0half an entry")
        sandbox.start()
    assert keys_in(org, bucket) == ["file", "first", "second"]

    sandbox.reset()
    s3.put_object(Bucket=bucket, Key="third")  # its journal follows the very file that the next reset restores
    kill(sandbox)
    sandbox.reset()
    assert keys_in(org, bucket) == ["file"]


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="only Linux limits another process's files")
def test_a_write_that_cannot_be_put_on_disk_is_not_acknowledged(org):
    bucket, s3, server = org.bucket(org.red), org.admin(org.red, "s3"), org.sandbox.process()
    limits = server.rlimit(psutil.RLIMIT_FSIZE)
    server.rlimit(psutil.RLIMIT_FSIZE, (1000, limits[1]))
    assert "cloud.state: File too large" in refusal(s3.put_object, Bucket=bucket, Key="refused")
    assert "file" in keys_in(org, bucket)
    server.rlimit(psutil.RLIMIT_FSIZE, limits)
    s3.put_object(Bucket=bucket, Key="later")
    kill(org.sandbox)
    org.sandbox.start()
    assert "later" in keys_in(org, bucket)


def test_a_held_write_is_carried_out_and_answered_only_once_released(org):
    bucket, s3 = org.bucket(org.red), org.admin(org.red, "s3")
    with ThreadPoolExecutor(1) as pool:
        with control.holding_answer(org.record, "s3:Put*", containing="marked", skip=1) as has_come:
            for body in (b"other", b"marked"):
                s3.put_object(Bucket=bucket, Key="file", Body=body)
            assert not has_come()
            held = pool.submit(s3.put_object, Bucket=bucket, Key="held", Body=b"marked")
            while not has_come():
                assert not held.done()
            assert (keys_in(org, bucket), held.done()) == (["file", "held"], False)
        assert held.result()["ETag"]
