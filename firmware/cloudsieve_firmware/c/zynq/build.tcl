# The payload's block design for a Zynq-7020 board, as far as cloudsieve.bit.bin.
# THIS SCRIPT HAS NEVER BEEN RUN IN VIVADO. Only its ports have been checked against the Verilog.
#
#   vivado -mode batch -source build.tcl -tclargs RTL_FOLDER BOARD
#
# RTL_FOLDER is from `cloudsieve export rtl`. BOARD names installed board files, as pynq-z2 does.
if {$argc != 2} {error "give -tclargs RTL_FOLDER BOARD"}
lassign $argv rtl board
set board_part [lindex [get_board_parts -quiet *$board*] end]
if {$board_part eq ""} {error "no board files match $board; get_board_parts lists them"}

create_project cloudsieve vivado -part [get_property PART_NAME $board_part]
set_property board_part $board_part [current_project]
add_files [list $rtl/cloudsieve_core.v $rtl/cloudsieve_payload.v]
update_compile_order -fileset sources_1
create_bd_design system

create_bd_cell -type ip -vlnv xilinx.com:ip:processing_system7:5.5 ps
apply_bd_automation -rule xilinx.com:bd_rule:processing_system7 \
    -config {make_external "FIXED_IO, DDR" apply_board_preset "1" Master "Disable" Slave "Disable"} \
    [get_bd_cells ps]
set_property -dict {
    CONFIG.PCW_FPGA0_PERIPHERAL_FREQMHZ 100
    CONFIG.PCW_USE_M_AXI_GP0 1
    CONFIG.PCW_USE_S_AXI_HP0 1
    CONFIG.PCW_S_AXI_HP0_DATA_WIDTH 64
    CONFIG.PCW_USE_FABRIC_INTERRUPT 1
    CONFIG.PCW_IRQ_F2P_INTR 1
} [get_bd_cells ps]

# Vivado finds the two buses by their signals' names.
create_bd_cell -type module -reference cloudsieve_payload payload
set_property CONFIG.ASSOCIATED_BUSIF {s_axil:m_axi} [get_bd_pins payload/clk]
set_property CONFIG.POLARITY ACTIVE_HIGH [get_bd_pins payload/rst]

# The Zynq's ports speak AXI3, so each bus passes through an interconnect.
foreach name {control memory} {
    create_bd_cell -type ip -vlnv xilinx.com:ip:smartconnect:1.0 $name
    set_property -dict {CONFIG.NUM_SI 1 CONFIG.NUM_MI 1} [get_bd_cells $name]
}
connect_bd_intf_net [get_bd_intf_pins ps/M_AXI_GP0] [get_bd_intf_pins control/S00_AXI]
connect_bd_intf_net [get_bd_intf_pins control/M00_AXI] [get_bd_intf_pins payload/s_axil]
connect_bd_intf_net [get_bd_intf_pins payload/m_axi] [get_bd_intf_pins memory/S00_AXI]
connect_bd_intf_net [get_bd_intf_pins memory/M00_AXI] [get_bd_intf_pins ps/S_AXI_HP0]

create_bd_cell -type ip -vlnv xilinx.com:ip:proc_sys_reset:5.0 resets
connect_bd_net [get_bd_pins ps/FCLK_CLK0] [get_bd_pins {
    ps/M_AXI_GP0_ACLK ps/S_AXI_HP0_ACLK resets/slowest_sync_clk control/aclk memory/aclk payload/clk
}]
connect_bd_net [get_bd_pins ps/FCLK_RESET0_N] [get_bd_pins resets/ext_reset_in]
connect_bd_net [get_bd_pins resets/interconnect_aresetn] [get_bd_pins {control/aresetn memory/aresetn}]
connect_bd_net [get_bd_pins resets/peripheral_reset] [get_bd_pins payload/rst]
connect_bd_net [get_bd_pins payload/irq] [get_bd_pins ps/IRQ_F2P]

assign_bd_address -offset 0x43c00000 -range 0x1000 [get_bd_addr_segs payload/s_axil/*]
assign_bd_address [get_bd_addr_segs ps/S_AXI_HP0/HP0_DDR_LOWOCM]
validate_bd_design
save_bd_design

make_wrapper -import -top -files [get_files system.bd]
set_property top system_wrapper [current_fileset]
launch_runs impl_1 -to_step write_bitstream
wait_on_run impl_1
if {[get_property STATS.WNS [get_runs impl_1]] < 0} {
    error "timing is not met; lower the clock here and in cloudsieve.dts"
}

# Linux's FPGA manager takes the bitstream in bootgen's form.
file copy -force vivado/cloudsieve.runs/impl_1/system_wrapper.bit cloudsieve.bit
set recipe [open cloudsieve.bif w]
puts $recipe "all: { cloudsieve.bit }"
close $recipe
exec bootgen -w -arch zynq -image cloudsieve.bif -process_bitstream bin
