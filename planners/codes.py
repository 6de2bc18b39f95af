"""The name and number of every error."""

from enum import IntEnum


class Code(IntEnum):
    """The kinds of error.

    Numbers below 900000 are BOSH's, under BOSH's names, so that scripts written for BOSH keep working.
    """

    DirectorError = 100

    TaskNotFound = 10000
    TaskCancelled = 10001

    ReleaseAlreadyExists = 30000
    ReleaseInvalidArchive = 30002
    ReleaseManifestNotFound = 30003
    ReleaseNotFound = 30005
    ReleaseVersionNotFound = 30006
    ReleaseVersionInUse = 30008
    ReleaseVersionInvalid = 30010
    ReleaseNotMatchingManifest = 30011
    ReleaseInvalidPackage = 30012
    ReleaseSha1DoesNotMatch = 30015

    ValidationInvalidType = 40000
    ValidationMissingField = 40001
    ValidationViolatedMin = 40002
    ValidationExtraField = 40004
    ValidationInvalidValue = 40005

    StemcellInvalidArchive = 50000
    StemcellImageNotFound = 50001
    StemcellNotFound = 50003
    StemcellInUse = 50004
    StemcellAliasAlreadyExists = 50005
    StemcellSha1DoesNotMatch = 50007
    StemcellNotSupported = 50008

    PackageInvalidArchive = 60000
    PackageMissingSourceCode = 60001
    PackageMissingExportedFrom = 60003

    DeploymentNotFound = 70000
    InstanceNotFound = 70001
    InstanceVmMissing = 70004
    SnapshotNotFound = 70008
    JobNotFound = 70009
    ContextIdViolatedMax = 70010

    JobInvalidArchive = 80000
    JobMissingManifest = 80001
    JobMissingTemplateFile = 80002
    JobMissingPackage = 80003
    JobMissingMonit = 80004
    JobInvalidPropertySpec = 80008
    JobPackageCollision = 80011
    JobInvalidPackageSpec = 80012
    JobWithExportedFromMismatch = 80015
    JobInvalidLinkSpec = 80013
    JobDuplicateLinkName = 80014

    ResourceNotFound = 100002

    CompilationConfigUnknownNetwork = 120001
    CompilationConfigInvalidAvailabilityZone = 120002
    CompilationConfigInvalidVmType = 120003
    CompilationConfigInvalidVmExtension = 120005
    CompilationConfigBadVmConfiguration = 120007

    NetworkReservationIpMissing = 130005
    NetworkReservationVipDefaultProvided = 130007
    NetworkReservationAlreadyInUse = 130008
    NetworkReservationError = 130010
    NetworkReservationNotEnoughCapacity = 130011
    NetworkReservationVipMisconfigured = 130014

    InstanceGroupUnknownRelease = 140002
    InstanceGroupUnknownVmType = 140004
    InstanceGroupUnknownStemcell = 140005
    JobMissingNetwork = 140009
    InstanceGroupInvalidJobs = 140010
    JobInvalidLifecycle = 140011
    InstanceGroupUnknownDiskType = 140012
    InstanceGroupInvalidPersistentDisk = 140013
    JobInvalidAvailabilityZone = 140016
    JobMissingAvailabilityZones = 140017
    JobUnknownAvailabilityZone = 140018
    JobInstanceIgnored = 140021
    InstanceGroupBadVmConfiguration = 140022
    V1DeprecatedJob = 140023
    V1DeprecatedTemplate = 140024
    V1DeprecatedResourcePool = 140025
    V1DeprecatedNetworks = 140026
    V1DeprecatedDiskPools = 140027
    V1DeprecatedResourcePools = 140028
    ReleaseMissingJob = 140029

    JobUnknownNetwork = 150001
    InstanceGroupNetworkInstanceIpMismatch = 150002
    JobNetworkInvalidDefault = 150003
    JobNetworkMultipleDefaults = 150004
    JobNetworkMissingDefault = 150005
    JobNetworkMissingRequiredAvailabilityZone = 150006
    JobStaticIpsFromInvalidAvailabilityZone = 150007
    JobStaticIPNotSupportedOnDynamicNetwork = 150008
    JobInvalidStaticIPs = 150009

    NetworkOverlappingSubnets = 160001
    NetworkInvalidRange = 160002
    NetworkInvalidGateway = 160003
    NetworkInvalidDns = 160004
    NetworkReservedIpOutOfRange = 160005
    NetworkStaticIpOutOfRange = 160006
    NetworkSubnetUnknownAvailabilityZone = 160007
    NetworkInvalidProperty = 160008
    NetworkInvalidIpRangeFormat = 160010

    UpdateConfigInvalidWatchTime = 180001

    DeploymentAmbiguousReleaseSpec = 190001
    DeploymentDuplicateReleaseName = 190002
    DeploymentDuplicateVmTypeName = 190004
    DeploymentDuplicateVmExtensionName = 190005
    DeploymentCanonicalJobNameTaken = 190006
    DeploymentCanonicalNetworkNameTaken = 190007
    DeploymentNoNetworks = 190008
    DeploymentCanonicalNameTaken = 190009
    DeploymentInvalidNetworkType = 190010
    DeploymentUnknownTemplate = 190011
    DeploymentDuplicateDiskTypeName = 190013
    DeploymentInvalidProperty = 190014
    DeploymentDuplicateAvailabilityZoneName = 190017
    DeploymentInvalidMigratedFromJob = 190018
    DeploymentInvalidResourceSpecification = 190019
    DeploymentIgnoredInstancesModification = 190020
    DeploymentIgnoredInstancesDeletion = 190021
    DeploymentDuplicateVariableName = 190022
    DeploymentRequired = 190024

    DiskTypeInvalidDiskSize = 200001
    IncompatibleFeatures = 210001
    CloudDiskMissing = 390002
    AgentJobNotRunning = 400007
    AgentDiskOutOfSync = 400010
    DnsInvalidCanonicalName = 420001
    ConfigNotFound = 440012
    RpcRemoteException = 450001
    RpcTimeout = 450002
    RunErrandError = 510000
    DeletingPersistentDiskError = 520000
    AttachDiskErrorUnknownInstance = 520001
    AttachDiskNoPersistentDisk = 520002
    RuntimeInvalidReleaseVersion = 530001
    AddonReleaseNotListedInReleases = 530002
    RuntimeInvalidDeploymentRelease = 530003
    AddonIncompleteFilterJobSection = 530004
    AddonIncompleteFilterStemcellSection = 530005
    AddonDeploymentFilterNotAllowed = 530006
    ConfigServerFetchError = 540001
    ConfigServerMissingName = 540002
    ConfigServerIncorrectNameSyntax = 540004
    ConfigServerGenerationError = 540005
    ConfigServerInconsistentVariableState = 540008
    ConfigServerDisabledError = 540009
    CpiDuplicateName = 550000
    CpiNotFound = 550001
    VariablesInvalidFormat = 560000
    FeaturesInvalidFormat = 560001
    CloudConfigMergeError = 570000
    UAAAuthorizationError = 610000
    InvalidYamlError = 710000

    UnauthorizedToAccessDeployment = 600000

    LinkLookupError = 810000
    LinkCreateError = 810001
    LinkProviderLookupError = 810002
    LinkNetworkLookupError = 810003
    LinkNotExternalError = 810005
    LinkIdRequiredError = 810006
    LinkInvalidStatusError = 810007
    LinkInvalidAzsError = 810008
    LinkProviderNotSharedError = 810009

    BadUsage = 900000
    FileUnreadable = 900001
    LimitExceeded = 900002
    OperationFailed = 900003
    InterpolationFailed = 900004
    NotSupported = 900005
    MissingProgram = 900006
    CloudFailed = 900010
    CloudMismatch = 900011
    DependencyCycle = 900020
    UnknownDependency = 900021
    WaitConditionFailed = 900022
    WaitConditionTimeout = 900023
    NestedDeployment = 900024
    RevisionNotFound = 900025
    RetiredVariable = 900026
    RuleBroken = 900027
    RotationBlocked = 900029
    StateUnusable = 900030
    StateTooNew = 900031
    StateMoved = 900032
    LockTimeout = 900033
    LockLost = 900034
    ProposalNotFound = 900060
    ProposalNotApproved = 900061
    ProposalClosed = 900062
