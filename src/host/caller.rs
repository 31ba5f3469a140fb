//! The user who called sudo. Files are read and made as that user, and commands run as that user.

use std::ffi::CString;
use std::path::PathBuf;
use std::sync::LazyLock;

use nix::unistd::{Gid, Uid, User, getgrouplist, setfsgid, setfsuid, setgroups};

#[derive(Debug)]
pub struct Caller {
    pub uid: Uid,
    pub gid: Gid,
    pub name: String,
    pub home: PathBuf,
    /// The groups that root had at the start.
    pub root_groups: Vec<Gid>,
}

static CALLER: LazyLock<Option<Caller>> = LazyLock::new(|| {
    let number = |name| std::env::var(name).ok()?.parse::<u32>().ok();
    let uid = Uid::from_raw(number("SUDO_UID").filter(|&uid| uid != 0 && Uid::effective().is_root())?);
    crate::sys::process::confine_name_service();
    let user = User::from_uid(uid).ok().flatten();
    let gid = number("SUDO_GID").map(Gid::from_raw).or(user.as_ref().map(|user| user.gid))?;
    let (name, home) = match user {
        Some(user) => (user.name, user.dir),
        None => {
            (std::env::var("SUDO_USER").unwrap_or_default(), std::env::var_os("SUDO_HOME").unwrap_or("/".into()).into())
        }
    };
    // Root needs no groups, so the process takes the caller's, for file access and for commands.
    let root_groups = nix::unistd::getgroups().unwrap_or_default();
    let groups = CString::new(name.as_str()).ok().and_then(|name| getgrouplist(&name, gid).ok());
    let _ = setgroups(&groups.unwrap_or(vec![gid]));
    Some(Caller { uid, gid, name, home, root_groups })
});

pub fn caller() -> Option<&'static Caller> {
    CALLER.as_ref()
}

/// Runs `job` with the caller's rights to files. It affects this thread only.
pub fn as_caller<T>(job: impl FnOnce() -> T) -> T {
    let Some(caller) = caller() else { return job() };
    let (group, user) = (setfsgid(caller.gid), setfsuid(caller.uid));
    let result = job();
    setfsuid(user);
    setfsgid(group);
    result
}

/// Where the user's presets are.
pub fn preset_folder() -> Option<PathBuf> {
    let configured = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let home = || caller().map(|caller| caller.home.clone()).or_else(std::env::home_dir);
    Some(configured.or_else(|| Some(home()?.join(".config")))?.join("k10top/presets"))
}
