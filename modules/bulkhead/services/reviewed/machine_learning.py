"""Bedrock, and the services for language, speech, search and images. IAM judges the roles that they are given."""

from bulkhead.services.base.types import OWN_ACCOUNT, Harmless, Service, Unmodelled

_IAM_ONLY = "Only callers that IAM allows in its own account can use it."
_AGENT_PART = "It only adds to an agent of its own account."
_SANDBOXED = "IAM governs calls to it, and its network settings are only for calls out."
_VAULT = "It keeps a credential that only IAM in its own account gives out."
_TRAINING = "It trains from private addresses, and writes its results to a bucket."
_WORDS = "It only reads words in."
_DIALOGUE = "It only describes a bot's dialogue."

SERVICE = Service(
    "Machine learning",
    {
        "bedrock.AgentAgent": Harmless(
            _IAM_ONLY,
            arn="bedrock:{region}:{account}:agent/{id}",
            outputs=lambda given: {"agentId": given["id"], "agentArn": given["arn"]},
        ),
        "bedrock.AgentAgentActionGroup": Harmless(_AGENT_PART),
        "bedrock.AgentAgentAlias": Harmless(_AGENT_PART),
        "bedrock.AgentAgentCollaborator": Harmless(_AGENT_PART),
        "bedrock.AgentAgentKnowledgeBaseAssociation": Harmless(_AGENT_PART),
        "bedrock.AgentDataSource": Harmless(
            "It only reads documents in, and its deletion policy says what is kept.",
            holds_data=True,
            only_if={"dataSourceConfiguration.s3Configuration.bucketOwnerAccountId": OWN_ACCOUNT},
            writes_to=(
                "vectorIngestionConfiguration.customTransformationConfiguration.intermediateStorage.s3Location.uri",
            ),
            despite=("dataSourceConfiguration.sharePointConfiguration", "dataDeletionPolicy"),
        ),
        "bedrock.AgentFlow": Harmless(_IAM_ONLY),
        "bedrock.AgentPrompt": Harmless(_IAM_ONLY),
        "bedrock.AgentKnowledgeBase": Harmless(
            "It keeps its vectors in a store of its own account.",
            holds_data=True,
            arn="bedrock:{region}:{account}:knowledge-base/{id}",
            unless=(
                "storageConfiguration.mongoDbAtlasConfiguration",
                "storageConfiguration.pineconeConfiguration",
                "storageConfiguration.redisEnterpriseCloudConfiguration",
                "knowledgeBaseConfiguration.vectorKnowledgeBaseConfiguration.supplementalDataStorageConfiguration",
            ),
        ),
        "bedrock.AgentcoreAgentRuntime": Harmless(
            _SANDBOXED, unless=("authorizerConfiguration",), despite=("networkConfiguration",)
        ),
        "bedrock.AgentcoreAgentRuntimeEndpoint": Harmless(
            "It only names a version of a runtime, whose authoriser it shares."
        ),
        "bedrock.AgentcoreApiKeyCredentialProvider": Harmless(_VAULT, holds_data=True),
        "bedrock.AgentcoreOauth2CredentialProvider": Harmless(_VAULT, holds_data=True),
        "bedrock.AgentcoreBrowser": Harmless(
            _SANDBOXED, writes_to=("recording.s3Location.bucket",), despite=("networkConfiguration",)
        ),
        "bedrock.AgentcoreCodeInterpreter": Harmless(_SANDBOXED, despite=("networkConfiguration",)),
        "bedrock.AgentcoreGateway": Harmless(_IAM_ONLY, only_if={"authorizerType": ("AWS_IAM",)}),
        "bedrock.AgentcoreGatewayTarget": Harmless(
            "It offers a function or an API of its own account through a gateway.",
            unless=(
                "targetConfiguration.mcp.mcpServer",
                "targetConfiguration.mcp.openApiSchema",
                "targetConfiguration.mcp.smithyModel",
                "credentialProviderConfiguration.oauth",
            ),
        ),
        "bedrock.AgentcoreHarness": Harmless(
            _SANDBOXED,
            unless=("authorizerConfiguration", "tools.config.remoteMcp"),
            despite=("environments.agentcoreRuntimeEnvironments.networkConfigurations",),
        ),
        "bedrock.AgentcoreMemory": Harmless(_IAM_ONLY, holds_data=True),
        "bedrock.AgentcoreMemoryStrategy": Harmless(_IAM_ONLY, holds_data=True),
        "bedrock.AgentcoreTokenVaultCmk": Harmless("It only chooses a key."),
        "bedrock.AgentcoreWorkloadIdentity": Harmless(_IAM_ONLY),
        "bedrock.CustomModel": Harmless(
            _TRAINING, holds_data=True, writes_to=("outputDataConfig.s3Uri",), despite=("vpcConfig",)
        ),
        "bedrock.Guardrail": Harmless(
            "Its policies only filter what a model reads and writes.",
            arn="bedrock:{region}:{account}:guardrail/{id}",
            outputs=lambda given: {"guardrailId": given["id"], "guardrailArn": given["arn"]},
            despite=(
                "contentPolicyConfig",
                "contextualGroundingPolicyConfig",
                "sensitiveInformationPolicyConfig",
                "topicPolicyConfig",
                "wordPolicyConfig",
            ),
        ),
        "bedrock.GuardrailVersion": Harmless("It only fixes a version of a guardrail."),
        "bedrock.InferenceProfile": Harmless(_IAM_ONLY),
        "bedrock.ProvisionedModelThroughput": Harmless(_IAM_ONLY),
        "bedrockmodel.InvocationLoggingConfiguration": Harmless(
            "It writes prompts and answers to a log group or a bucket.",
            writes_to=(
                "loggingConfig.s3Config.bucketName",
                "loggingConfig.cloudwatchConfig.largeDataDeliveryS3Config.bucketName",
            ),
        ),
        "comprehend.DocumentClassifier": Harmless(
            _TRAINING, holds_data=True, writes_to=("outputDataConfig.s3Uri",), despite=("vpcConfig",)
        ),
        "comprehend.EntityRecognizer": Harmless(
            "It trains from private addresses, and only its own account can use it.",
            holds_data=True,
            despite=("vpcConfig",),
        ),
        "kendra.DataSource": Harmless(
            "It only reads documents in.",
            holds_data=True,
            writes_to=(
                "customDocumentEnrichmentConfiguration.preExtractionHookConfiguration.s3Bucket",
                "customDocumentEnrichmentConfiguration.postExtractionHookConfiguration.s3Bucket",
            ),
        ),
        "kendra.Experience": Unmodelled("serve a search page to users whom IAM does not govern"),
        "kendra.Faq": Harmless(_WORDS),
        "kendra.QuerySuggestionsBlockList": Harmless(_WORDS),
        "kendra.Thesaurus": Harmless(_WORDS),
        "kendra.Index": Harmless(
            "IAM governs calls to it, and its user context policy only narrows the results.",
            holds_data=True,
            despite=("userContextPolicy",),
        ),
        "lex.Bot": Harmless(_IAM_ONLY),
        "lex.BotAlias": Harmless("It only names a version of a bot.", unless=("conversationLogs",)),
        "lex.Intent": Harmless(_DIALOGUE),
        "lex.SlotType": Harmless(_DIALOGUE),
        "lex.V2modelsBot": Harmless(_IAM_ONLY),
        "lex.V2modelsBotLocale": Harmless(_DIALOGUE),
        "lex.V2modelsBotVersion": Harmless(_DIALOGUE),
        "lex.V2modelsIntent": Harmless(_DIALOGUE),
        "lex.V2modelsSlot": Harmless(_DIALOGUE),
        "lex.V2modelsSlotType": Harmless(_DIALOGUE),
        "qbusiness.Application": Unmodelled(
            "let users of Identity Center search its documents from the internet", holds_data=True
        ),
        "rekognition.Collection": Harmless(_IAM_ONLY, holds_data=True),
        "rekognition.Project": Harmless(_IAM_ONLY, holds_data=True),
        "rekognition.StreamProcessor": Harmless(
            "It writes what it sees to a stream or a bucket.",
            unless=("dataSharingPreference.optIn",),
            writes_to=("output.s3Destination.bucket",),
        ),
        "transcribe.LanguageModel": Harmless(_IAM_ONLY, holds_data=True),
        "transcribe.MedicalVocabulary": Harmless(_WORDS),
        "transcribe.Vocabulary": Harmless(_WORDS),
        "transcribe.VocabularyFilter": Harmless(_WORDS),
    },
)
