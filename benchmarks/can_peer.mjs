// Runs @cloud-copilot/iam-simulate over a file of `bulkhead can` requests, and prints one decision a line.
import { readFileSync } from "node:fs";
import { anonymousPrincipal, runSimulation } from "@cloud-copilot/iam-simulate";

const decisions = { Allowed: "allowed", ExplicitlyDenied: "explicit_deny", ImplicitlyDenied: "implicit_deny" };
const named = (policies = []) => policies.map((policy, index) => ({ name: `policy-${index}`, policy }));
const levels = (all = []) => all.map((policies, index) => ({ orgIdentifier: `ou-${index}`, policies: named(policies) }));

const answers = [];
for (const line of readFileSync(process.argv[2], "utf8").trim().split("\n")) {
  const given = JSON.parse(line);
  const answer = await runSimulation(
    {
      request: {
        principal: given.principal === "anonymous" ? anonymousPrincipal : given.principal,
        action: given.action,
        resource: { resource: given.resource, accountId: given.resource_account },
        contextVariables: given.context,
      },
      identityPolicies: named(given.identity_policies),
      resourcePolicy: given.resource_policy,
      serviceControlPolicies: levels(given.scps),
      resourceControlPolicies: levels(given.rcps),
      permissionBoundaryPolicies: named(given.permissions_boundaries),
      vpcEndpointPolicies: named(given.endpoint_policies),
      sessionPolicy: given.session_policy,
    },
    {},
  );
  answers.push(decisions[answer.overallResult] ?? `refused: ${JSON.stringify(answer.errors)}`);
}
console.log(answers.join("\n"));
