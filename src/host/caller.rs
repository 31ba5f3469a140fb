//! The user who called sudo, doas or pkexec. Files are read and made as that user, and commands run
//! as that user.

use std::ffi::CString;
use std::path::PathBuf;
use std::sync::LazyLock;

use nix::unistd::{Gid, Uid, User, getgrouplist, setfsgid, setfsuid, setgroups};

/// The user who invoked sudo, doas or pkexec.
#[derive(Debug)]
pub struct Caller {
    pub uid: Uid,
    pub gid: Gid,
    pub name: String,
    pub home: PathBuf,
    /// The groups that root had at the start.
    pub root_groups: Vec<Gid>,
}

static CALLER: LazyLock<Result<Option<Caller>, String>> = LazyLock::new(|| {
    if !Uid::effective().is_root() {
        return Ok(None);
    }
    crate::sys::process::confine_name_service();
    let caller = find()?.filter(|caller| !caller.uid.is_root());
    if let Some(caller) = &caller {
        // Root needs no groups, so the process takes the caller's, for file access and for
        // commands.
        let groups = CString::new(caller.name.as_str())
            .ok()
            .and_then(|name| getgrouplist(&name, caller.gid).ok());
        let _ = setgroups(&groups.unwrap_or(vec![caller.gid]));
    }
    Ok(caller)
});

fn number_in(variable: &str) -> Option<u32> {
    std::env::var(variable).ok()?.parse().ok()
}

fn account(user: User) -> Caller {
    let root_groups = nix::unistd::getgroups().unwrap_or_default();
    Caller {
        uid: user.uid,
        gid: user.gid,
        name: user.name,
        home: user.dir,
        root_groups,
    }
}

/// Each tool names its caller in a variable of its own. run0 uses sudo's.
fn find() -> Result<Option<Caller>, String> {
    let unknown = |who: String, variable: &str| {
        format!("k10top acts for {who}, who has no account here; to act as root, unset {variable}")
    };
    if let Some(uid) = number_in("SUDO_UID").map(Uid::from_raw) {
        let gid = number_in("SUDO_GID").map(Gid::from_raw);
        if let Ok(Some(user)) = User::from_uid(uid) {
            return Ok(Some(Caller {
                gid: gid.unwrap_or(user.gid),
                ..account(user)
            }));
        }
        // A static binary cannot look up the users of a directory service, and sudo tells enough.
        return Ok(Some(Caller {
            uid,
            gid: gid.ok_or_else(|| unknown(format!("user {uid}"), "SUDO_UID"))?,
            name: std::env::var("SUDO_USER").unwrap_or_default(),
            home: std::env::var_os("SUDO_HOME").unwrap_or("/".into()).into(),
            root_groups: nix::unistd::getgroups().unwrap_or_default(),
        }));
    }
    let user = if let Ok(name) = std::env::var("DOAS_USER") {
        User::from_name(&name)
            .ok()
            .flatten()
            .ok_or_else(|| unknown(name, "DOAS_USER"))?
    } else if let Some(uid) = number_in("PKEXEC_UID").map(Uid::from_raw) {
        User::from_uid(uid)
            .ok()
            .flatten()
            .ok_or_else(|| unknown(format!("user {uid}"), "PKEXEC_UID"))?
    } else {
        return Ok(None);
    };
    Ok(Some(account(user)))
}

/// Fails if k10top was started for a user whom it cannot act as. Going on would do all as root.
pub fn check() -> Result<(), String> {
    CALLER.as_ref().map(drop).map_err(String::clone)
}

pub fn caller() -> Option<&'static Caller> {
    CALLER.as_ref().ok()?.as_ref()
}

/// Runs `job` with the caller's rights to files. It affects this thread only.
pub fn as_invoking_user<T>(job: impl FnOnce() -> T) -> T {
    let Some(caller) = caller() else { return job() };
    let own_group = setfsgid(caller.gid);
    let own_user = setfsuid(caller.uid);
    let result = job();
    setfsuid(own_user);
    setfsgid(own_group);
    result
}

/// Where the user's presets are.
pub fn preset_folder() -> Option<PathBuf> {
    let configured = std::env::var_os("XDG_CONFIG_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let home = || {
        caller()
            .map(|caller| caller.home.clone())
            .or_else(std::env::home_dir)
    };
    Some(
        configured
            .or_else(|| Some(home()?.join(".config")))?
            .join("k10top/presets"),
    )
}
