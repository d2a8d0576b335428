name: Bulkhead
description: One verdict over the network and IAM of a Terraform or Pulumi plan, with no access to AWS.
branding: {icon: shield, color: blue}
inputs:
  terraform:
    description: The files that `terraform show -json` or `tofu show -json` wrote, one on each line.
  pulumi:
    description: The files that `pulumi preview --json` or `pulumi stack export` wrote, one on each line.
  owners:
    description: The owners file. Without it, each account is its own tenant.
  account:
    description: The account of a provider that names none.
outputs:
  markdown:
    description: The path of a comment for the pull request. It is also the job's summary.
    value: ${{ steps.preview.outputs.markdown }}
  sarif:
    description: The path of the findings as SARIF.
    value: ${{ steps.preview.outputs.sarif }}
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.11"
        update-environment: false
    - name: Install Bulkhead's locked dependencies
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: make --silent --directory "$GITHUB_ACTION_PATH" .venv/.installed
    - id: preview
      name: Preview
      shell: bash
      # The inputs are passed as variables, so that none is ever read as a part of the script.
      env:
        TERRAFORM: ${{ inputs.terraform }}
        PULUMI: ${{ inputs.pulumi }}
        OWNERS: ${{ inputs.owners }}
        ACCOUNT: ${{ inputs.account }}
      run: |
        arguments=()
        add() { while read -r value; do if [ -n "$value" ]; then arguments+=("$1=$value"); fi; done <<< "$2"; }
        add --terraform "$TERRAFORM"
        add --pulumi "$PULUMI"
        if [ ${#arguments[@]} = 0 ]; then echo "::error::Give the input terraform or pulumi."; exit 2; fi
        add --owners "$OWNERS"
        add --account "$ACCOUNT"
        results=$(mktemp -d "$RUNNER_TEMP/bulkhead.XXXXXX")
        printf 'markdown=%s\nsarif=%s\n' "$results/comment.md" "$results/findings.sarif" >> "$GITHUB_OUTPUT"
        status=0
        "$GITHUB_ACTION_PATH/.venv/bin/bulkhead" preview "${arguments[@]}" \
          --markdown "$results/comment.md" --sarif "$results/findings.sarif" || status=$?
        if [ -f "$results/comment.md" ]; then cat "$results/comment.md" >> "$GITHUB_STEP_SUMMARY"; fi
        exit $status
