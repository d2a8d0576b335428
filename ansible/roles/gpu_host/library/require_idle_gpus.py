"""An Ansible module that fails while a process uses a GPU."""

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.gpu_processes import refusal

DOCUMENTATION = """
module: require_idle_gpus
short_description: Refuse a step that would interrupt the host's GPU jobs
options:
  before: {description: "The step, in words such as `changing the driver`.", type: str, required: true}
"""


def main() -> None:
    module = AnsibleModule(argument_spec={"before": {"type": "str", "required": True}}, supports_check_mode=True)
    if message := refusal(module.params["before"]):
        module.fail_json(msg=message)
    module.exit_json(changed=False)


if __name__ == "__main__":
    main()
