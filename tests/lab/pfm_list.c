/* Prints each event and unit mask that libpfm knows for the chip in LIBPFM_FORCE_PMU, with its encoding. */
#include <perfmon/pfmlib.h>
#include <stdio.h>
#include <stdlib.h>

static void print(const char *event, const char *mask)
{
	char name[512];
	uint64_t codes[8];
	pfm_pmu_encode_arg_t encoded = { .size = sizeof(encoded), .codes = codes, .count = 8 };

	snprintf(name, sizeof(name), "%s%s%s", event, *mask ? ":" : "", mask);
	if (pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_NONE, &encoded) == PFM_SUCCESS)
		printf("%s %llu\n", name, (unsigned long long)codes[0]);
}

int main(void)
{
	pfm_pmu_t pmu;

	if (pfm_initialize() != PFM_SUCCESS)
		return EXIT_FAILURE;
	pfm_for_all_pmus(pmu) {
		pfm_pmu_info_t chip = { .size = sizeof(chip) };

		if (pfm_get_pmu_info(pmu, &chip) != PFM_SUCCESS || !chip.is_present || chip.type == PFM_PMU_TYPE_OS_GENERIC)
			continue;
		for (int index = chip.first_event; index != -1; index = pfm_get_event_next(index)) {
			pfm_event_info_t event = { .size = sizeof(event) };

			pfm_get_event_info(index, PFM_OS_NONE, &event);
			print(event.name, "");
			for (int at = 0; at < event.nattrs; at++) {
				pfm_event_attr_info_t mask = { .size = sizeof(mask) };

				pfm_get_event_attr_info(index, at, PFM_OS_NONE, &mask);
				if (mask.type == PFM_ATTR_UMASK)
					print(event.name, mask.name);
			}
		}
	}
	return EXIT_SUCCESS;
}
