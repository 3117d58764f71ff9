package remote

// Request codes of ACL 1.0, from a client to a broker of RocketMQ 4.
const (
	UpdateAccount = 50 // AccountHeader; it also creates
	DeleteAccount = 51 // AccountHeader, with only AccessKey
	GetAccounts   = 54 // answered by Accounts
)

// Request codes of ACL 2.0, from a client to a broker of RocketMQ 5.3 or later.
const (
	CreateUser = 3001 // UserHeader; the body is User
	UpdateUser = 3002 // the same; a field that is left out is kept
	DeleteUser = 3003 // UserHeader
	GetUser    = 3004 // UserHeader; answered by User, or by no body
	ListUsers  = 3005 // answered by a list of User, or by no body
	CreateACL  = 3006 // ACLHeader; the body is ACL. Each entry replaces the one for its resource
	UpdateACL  = 3007 // the same
	DeleteACL  = 3008 // ACLHeader
	GetACL     = 3009 // ACLHeader; answered by ACL, or by no body
	ListACLs   = 3010 // answered by a list of ACL, or by no body
)

// Response codes of ACL 1.0.
const (
	UpdateAccountFailed = 209
	DeleteAccountFailed = 210
)

// AccountHeader is an [Account] in a request. Its lists are joined by commas, and one that is left out is kept.
type AccountHeader struct {
	AccessKey        string `remote:"accessKey"`
	SecretKey        string `remote:"secretKey,optional"`
	TrustedAddress   string `remote:"whiteRemoteAddress,optional"`
	Admin            bool   `remote:"admin,optional"`
	DefaultTopicPerm string `remote:"defaultTopicPerm,optional"`
	DefaultGroupPerm string `remote:"defaultGroupPerm,optional"`
	TopicPerms       string `remote:"topicPerms,optional"`
	GroupPerms       string `remote:"groupPerms,optional"`
}

// Account is a user of ACL 1.0. A permission is PUB, SUB, PUB|SUB or DENY.
type Account struct {
	AccessKey        string   `json:"accessKey"`
	SecretKey        string   `json:"secretKey"`
	TrustedAddress   string   `json:"whiteRemoteAddress,omitempty"` // from which no signature or permission is needed
	Admin            bool     `json:"admin"`
	DefaultTopicPerm string   `json:"defaultTopicPerm,omitempty"`
	DefaultGroupPerm string   `json:"defaultGroupPerm,omitempty"`
	TopicPerms       []string `json:"topicPerms,omitempty"` // such as orders=PUB
	GroupPerms       []string `json:"groupPerms,omitempty"`
}

// Accounts is every user of ACL 1.0 on a broker.
type Accounts struct {
	Accounts []Account `json:"plainAccessConfigs"`
}

// UserHeader names a user of ACL 2.0.
type UserHeader struct {
	Name string `remote:"username"`
}

// User is a user of ACL 2.0.
type User struct {
	Name     string `json:"username"`
	Password string `json:"password,omitempty"`
	Type     string `json:"userType,omitempty"`   // Super or Normal
	Status   string `json:"userStatus,omitempty"` // enable or disable
}

// ACLHeader names a user's rules, or with Resource one of them.
type ACLHeader struct {
	Subject    string `remote:"subject"` // "User:" and the name
	PolicyType string `remote:"policyType,optional"`
	Resource   string `remote:"resource,optional"`
}

// ACL is the rules of one user of ACL 2.0.
type ACL struct {
	Subject  string   `json:"subject"`
	Policies []Policy `json:"policies"`
}

// Policy is a list of rules. Those of type Default count only where none of type Custom matches.
type Policy struct {
	Type    string        `json:"policyType,omitempty"`
	Entries []PolicyEntry `json:"entries"`
}

// PolicyEntry is one rule.
type PolicyEntry struct {
	Resource  string   `json:"resource"` // such as Topic:orders or Group:billing*
	Actions   []string `json:"actions"`
	SourceIPs []string `json:"sourceIps,omitempty"`
	Decision  string   `json:"decision"` // Allow or Deny
}
