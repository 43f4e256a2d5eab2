/* On x86-64 the real driver's entry points jump through a table, in which gyre places its hooks. So do these, and the
 * functions behind them take other names. dispatch.c has the same list.
 */
#pragma once

#ifdef __x86_64__
#define cuMemAlloc_v2 cuMemAlloc_v2_body
#define cuMemAllocPitch_v2 cuMemAllocPitch_v2_body
#define cuMemAllocAsync cuMemAllocAsync_body
#define cuMemAllocAsync_ptsz cuMemAllocAsync_ptsz_body
#define cuMemCreate cuMemCreate_body
#define cuMemGetInfo_v2 cuMemGetInfo_v2_body
#define cuMemFree_v2 cuMemFree_v2_body
#define cuMemFreeAsync cuMemFreeAsync_body
#define cuMemFreeAsync_ptsz cuMemFreeAsync_ptsz_body
#define cuIpcOpenMemHandle_v2 cuIpcOpenMemHandle_v2_body
#define cuCtxSynchronize cuCtxSynchronize_body
#define cuCtxSynchronize_v2 cuCtxSynchronize_v2_body
#define cuStreamSynchronize cuStreamSynchronize_body
#define cuStreamSynchronize_ptsz cuStreamSynchronize_ptsz_body
#define cuEventSynchronize cuEventSynchronize_body
#define cuStreamBeginCapture_v2 cuStreamBeginCapture_v2_body
#define cuStreamBeginCapture_v2_ptsz cuStreamBeginCapture_v2_ptsz_body
#define cuStreamEndCapture cuStreamEndCapture_body
#define cuStreamEndCapture_ptsz cuStreamEndCapture_ptsz_body
#endif

/* Who called the entry point that this thread last took, since a hook stands between that and the function. */
extern _Thread_local const void *gyre_emu_entered_from;
