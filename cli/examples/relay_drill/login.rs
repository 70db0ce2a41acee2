//! Each way to log in to NATS: what the server is told, and what a client presents.

use std::path::Path;

use async_nats::ConnectOptions;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use nkeys::KeyPair;
use serde_json::{Value, json};

/// For both brokers.
pub const USER: &str = "drill";

#[derive(Clone, Copy, Debug, Default)]
pub enum Method {
    #[default]
    Password,
    Token,
    Nkey,
    Creds,
    /// A password, for a user with only the rights that the docs list.
    Confined {
        may_ack: bool,
    },
}

pub type Variables = Vec<(&'static str, String)>;

pub struct Login {
    pub server_config: String,
    pub client: ConnectOptions,
    /// For the relay's environment.
    pub variables: Variables,
}

impl Login {
    /// Keys are new each time. `file` is where a `.creds` file goes.
    pub fn new(method: Method, password: &str, file: &Path) -> anyhow::Result<Self> {
        let user = KeyPair::new_user();
        Ok(match method {
            Method::Password => Self {
                server_config: format!("authorization {{ user: {USER}, password: {password:?} }}"),
                client: ConnectOptions::with_user_and_password(USER.into(), password.into()),
                variables: vec![
                    ("TIDEGATE_NATS_USER", USER.into()),
                    ("TIDEGATE_NATS_PASSWORD", password.into()),
                ],
            },
            Method::Confined { may_ack } => {
                let apis = [
                    "STREAM.INFO.EVENTS",
                    "STREAM.MSG.GET.EVENTS",
                    "CONSUMER.INFO.EVENTS.*",
                    "CONSUMER.DURABLE.CREATE.EVENTS.*",
                    "CONSUMER.MSG.NEXT.EVENTS.*",
                ];
                let mut publish: Vec<String> = apis.iter().map(|api| format!("$JS.API.{api}")).collect();
                publish.push("_INBOX.tidegate.>".into());
                if may_ack {
                    publish.push("$JS.ACK.>".into());
                }
                let permissions = json!({ "publish": publish, "subscribe": "_INBOX.>" });
                let users = json!([
                    { "user": USER, "password": password },
                    { "user": "relay", "password": password, "permissions": permissions },
                ]);
                let mut login = Self::new(Method::Password, password, file)?;
                login.server_config = format!("authorization {{ users: {users:#} }}");
                login.variables[0].1 = "relay".into();
                login
            }
            Method::Token => Self {
                server_config: format!("authorization {{ token: {password:?} }}"),
                client: ConnectOptions::with_token(password.into()),
                variables: vec![("TIDEGATE_NATS_TOKEN", password.into())],
            },
            Method::Nkey => Self {
                server_config: format!("authorization {{ users: [{{ nkey: {} }}] }}", user.public_key()),
                client: ConnectOptions::with_nkey(user.seed()?),
                variables: vec![("TIDEGATE_NATS_NKEY", user.seed()?)],
            },
            Method::Creds => Self::under_an_operator(&user, file)?,
        })
    }

    /// An operator vouches for an account, and the account for the user. A limit of -1 is none.
    fn under_an_operator(user: &KeyPair, file: &Path) -> anyhow::Result<Self> {
        let (operator, system, account) =
            (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_account());
        let limits = json!({
            "subs": -1, "data": -1, "payload": -1, "conn": -1, "disk_storage": -1, "streams": -1, "consumer": -1
        });
        let server_config = format!(
            "operator: {:?}\nsystem_account: {system_key}\nresolver: MEMORY\n\
             resolver_preload {{ {system_key}: {:?}, {}: {:?} }}",
            jwt(&operator, &operator, json!({ "type": "operator" }))?,
            jwt(&operator, &system, json!({ "type": "account" }))?,
            account.public_key(),
            jwt(&operator, &account, json!({ "type": "account", "limits": limits }))?,
            system_key = system.public_key(),
        );
        let creds = format!(
            "-----BEGIN NATS USER JWT-----\n{}\n------END NATS USER JWT------\n\n\
             -----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------\n",
            jwt(&account, user, json!({ "type": "user", "subs": -1, "data": -1, "payload": -1 }))?,
            user.seed()?,
        );
        std::fs::write(file, &creds)?;
        let variables = vec![("TIDEGATE_NATS_CREDS", file.display().to_string())];
        Ok(Self { server_config, client: ConnectOptions::with_credentials(&creds)?, variables })
    }
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut rights: Value) -> anyhow::Result<String> {
    rights["version"] = 2.into();
    let header = json!({ "typ": "JWT", "alg": "ed25519-nkey" });
    let claims = json!({ "iss": issuer.public_key(), "sub": subject.public_key(), "nats": rights });
    let signed = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes())?);
    Ok(format!("{signed}.{signature}"))
}
