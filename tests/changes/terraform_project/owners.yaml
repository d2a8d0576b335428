version: 1
tenants:
  - {name: vision, accounts: ["700000000000", "700000000001"]}
  - {name: speech, accounts: ["700000000002"]}
