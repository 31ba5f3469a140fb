//! Which of a preset's `chips` entries apply: the chip's own, and those that describe the machine.

use super::Context;

impl Context<'_> {
    pub fn has_tag(&self, tag: &str) -> bool {
        let host = self.host;
        let chip = host.chip;
        match tag {
            "no-l3" => host.topology.lacks_l3(),
            "avx512" => chip.is("intel-big") && host.has_flag("avx512f"),
            "intel-smt" => chip.is("intel") && host.topology.has_smt(),
            "amd-server" => chip.is_server_model(host.identity.model),
            "guest" => host.is_virtual(),
            "topdown-per-core" if self.kernel_counts_both_threads() => self.counts_whole_cores(),
            // Its width is known only to the kernel.
            "topdown-per-core" => chip.is("other-intel"),
            "topdown-per-thread" => self.kernel_counts_both_threads() && !self.counts_whole_cores(),
            _ => chip.is(tag),
        }
    }

    /// With SMT, the kernel's top-down events before Ice Lake count both threads of a core, and are
    /// right only where the two are added up.
    fn kernel_counts_both_threads(&self) -> bool {
        self.host.core_pmus().any(|pmu| {
            pmu.event("topdown-total-slots")
                .is_some_and(|event| event.terms.contains("any=1"))
        })
    }

    /// A guest's siblings need not be those of the host.
    fn counts_whole_cores(&self) -> bool {
        self.counts_cpus()
            && !self.host.is_virtual()
            && self.host.topology.siblings_of(self.cpus).is_empty()
    }
}
