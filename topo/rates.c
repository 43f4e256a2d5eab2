/* Nominal speeds of hardware, from the makers' data sheets. */
#include "topo/rates.h"

#include "base/numbers.h"

enum { TYPICAL_SM = 80, USUAL_WIDTH = 16 };

static const gyre_gpu_family_t families[] = {
    {60, 20, 360, 3},   /* P100 */
    {70, 25, 450, 3},   /* V100 */
    {80, 25, 1000, 4},  /* A100 */
    {86, 14, 400, 4},   /* A40, RTX 3090, L40 */
    {90, 25, 1500, 5},  /* H100 */
    {100, 50, 3800, 5}, /* B200 */
    {120, 50, 850, 5},  /* RTX 5090 */
};

/* Of one lane, by generation: GB/s after encoding, and GT/s. */
static const double lane_rates[] = {0, 0.25, 0.5, 128.0 / 130, 2 * 128.0 / 130, 4 * 128.0 / 130, 8 * 242.0 / 256};
const double gyre_pcie_transfers[GYRE_PCIE_GENERATIONS + 1] = {0, 2.5, 5, 8, 16, 32, 64};

const gyre_gpu_family_t *gyre_gpu_family(int sm)
{
    size_t i = GYRE_LENGTH(families) - 1;
    while (i > 0 && families[i].sm > (sm ? sm : TYPICAL_SM))
        i--;
    return &families[i];
}

float gyre_gpu_assumed_pcie_rate(int sm)
{
    return gyre_pcie_rate((gyre_pcie_t){gyre_gpu_family(sm)->pcie_generation, USUAL_WIDTH});
}

int gyre_gpu_sm_of_device(unsigned device)
{
    static const struct {
        unsigned first, last;
        int sm;
    } chips[] = {
        {0x15f0, 0x15ff, 60}, {0x1d80, 0x1dff, 70}, {0x1e00, 0x1fff, 75}, {0x2080, 0x20ff, 80},
        {0x2200, 0x227f, 86}, {0x2300, 0x237f, 90}, {0x2680, 0x28ff, 89}, {0x2900, 0x29ff, 100},
    };
    for (size_t i = 0; i < GYRE_LENGTH(chips); i++)
        if (device >= chips[i].first && device <= chips[i].last)
            return chips[i].sm;
    return 0;
}

float gyre_pcie_rate(gyre_pcie_t link)
{
    if (link.generation < 1 || link.width < 1 || link.width > GYRE_PCIE_MAX_WIDTH)
        return 0;
    return (float)(lane_rates[gyre_min((size_t)link.generation, GYRE_PCIE_GENERATIONS)] * link.width);
}

gyre_pcie_t gyre_pcie_of_rate(double rate)
{
    gyre_pcie_t best = {0, 0};
    for (int i = 0; i < GYRE_PCIE_MAX_WIDTH; i++) {
        /* Several links have the same rate: the usual width is tried first, and then narrower ones. */
        int width = i < USUAL_WIDTH ? USUAL_WIDTH - i : i + 1;
        for (int generation = 1; generation <= GYRE_PCIE_GENERATIONS; generation++)
            if (fabs(gyre_pcie_rate((gyre_pcie_t){generation, width}) - rate) < fabs(gyre_pcie_rate(best) - rate))
                best = (gyre_pcie_t){generation, width};
    }
    return best;
}
