"""WAF and Shield. No verdict relies on a web firewall, so loosening one changes none."""

from bulkhead.services.base.types import Harmless, Service, Unmodelled

_SHIELD = "It only guards against denial of service."
_FILTER = "It only filters requests that would arrive anyway."
_LOGGED_FILTER = "It only filters requests, and logs them to the ARN that it names."

SERVICE = Service(
    "Web firewalls",
    {
        "shield.ApplicationLayerAutomaticResponse": Harmless(_SHIELD),
        "shield.Protection": Harmless(_SHIELD),
        "shield.ProtectionGroup": Harmless(_SHIELD),
        "shield.ProtectionHealthCheckAssociation": Harmless(_SHIELD),
        "shield.Subscription": Harmless(_SHIELD),
        "shield.DrtAccessLogBucketAssociation": Unmodelled("let AWS's response team read a bucket"),
        "shield.DrtAccessRoleArnAssociation": Unmodelled("let AWS's response team use a role"),
        "shield.ProactiveEngagement": Harmless("It only says whom AWS calls during an attack."),
        "waf.ByteMatchSet": Harmless(_FILTER),
        "waf.GeoMatchSet": Harmless(_FILTER),
        "waf.IpSet": Harmless(_FILTER),
        "waf.RateBasedRule": Harmless(_FILTER),
        "waf.RegexMatchSet": Harmless(_FILTER),
        "waf.RegexPatternSet": Harmless(_FILTER),
        "waf.Rule": Harmless(_FILTER),
        "waf.RuleGroup": Harmless(_FILTER),
        "waf.SizeConstraintSet": Harmless(_FILTER),
        "waf.SqlInjectionMatchSet": Harmless(_FILTER),
        "waf.WebAcl": Harmless(_LOGGED_FILTER, despite=("loggingConfiguration.logDestination",)),
        "waf.XssMatchSet": Harmless(_FILTER),
        "wafregional.ByteMatchSet": Harmless(_FILTER),
        "wafregional.GeoMatchSet": Harmless(_FILTER),
        "wafregional.IpSet": Harmless(_FILTER),
        "wafregional.RateBasedRule": Harmless(_FILTER),
        "wafregional.RegexMatchSet": Harmless(_FILTER),
        "wafregional.RegexPatternSet": Harmless(_FILTER),
        "wafregional.Rule": Harmless(_FILTER),
        "wafregional.RuleGroup": Harmless(_FILTER),
        "wafregional.SizeConstraintSet": Harmless(_FILTER),
        "wafregional.SqlInjectionMatchSet": Harmless(_FILTER),
        "wafregional.WebAcl": Harmless(_LOGGED_FILTER, despite=("loggingConfiguration.logDestination",)),
        "wafregional.WebAclAssociation": Harmless(_FILTER),
        "wafregional.XssMatchSet": Harmless(_FILTER),
        "wafv2.ApiKey": Harmless("It only lets a web page show a CAPTCHA."),
        "wafv2.IpSet": Harmless(_FILTER),
        "wafv2.RegexPatternSet": Harmless(_FILTER),
        "wafv2.RuleGroup": Harmless(_FILTER),
        "wafv2.WebAcl": Harmless(_FILTER, arn="wafv2:{region}:{account}:regional/webacl/{name}/{id}"),
        "wafv2.WebAclAssociation": Harmless(_FILTER),
        "wafv2.WebAclRule": Harmless(_FILTER),
        "wafv2.WebAclRuleGroupAssociation": Harmless(_FILTER),
        "wafv2.WebAclLoggingConfiguration": Harmless(
            "It logs requests to a bucket, a log group or a stream.", writes_to=("logDestinationConfigs",)
        ),
    },
)
